//! The requests that the gateway forwards to an upstream on a caller's behalf. All of them go
//! through the same checks as a tool call.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "&str", try_from = "String")]
pub enum Method {
    #[default]
    CallTool,
    GetPrompt,
    ReadResource,
    Complete,
    GetTask,
    UpdateTask,
    CancelTask,
}

impl From<Method> for &str {
    fn from(method: Method) -> Self {
        method.as_str()
    }
}

impl TryFrom<String> for Method {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("it is not a method that the gateway passes on")
    }
}

impl Method {
    const ALL: [Self; 7] = [
        Self::CallTool,
        Self::GetPrompt,
        Self::ReadResource,
        Self::Complete,
        Self::GetTask,
        Self::UpdateTask,
        Self::CancelTask,
    ];

    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|method| method.as_str() == text)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::CallTool => "tools/call",
            Self::GetPrompt => "prompts/get",
            Self::ReadResource => "resources/read",
            Self::Complete => "completion/complete",
            Self::GetTask => "tasks/get",
            Self::UpdateTask => "tasks/update",
            Self::CancelTask => "tasks/cancel",
        }
    }

    /// The member of its params that says what it is about, which `Mcp-Name` repeats.
    pub fn subject(self) -> Option<&'static str> {
        match self {
            Self::CallTool | Self::GetPrompt => Some("name"),
            Self::ReadResource => Some("uri"),
            Self::Complete => None,
            Self::GetTask | Self::UpdateTask | Self::CancelTask => Some("taskId"),
        }
    }

    /// The members of its params that count as its arguments. `None` for a method whose params have
    /// an `arguments` member.
    pub fn members(self) -> Option<&'static [&'static str]> {
        match self {
            Self::CallTool | Self::GetPrompt => None,
            Self::ReadResource => Some(&["uri"]),
            Self::Complete => Some(&["ref", "argument", "context"]),
            Self::GetTask | Self::CancelTask => Some(&["taskId"]),
            Self::UpdateTask => Some(&["taskId", "inputResponses"]),
        }
    }

    /// Whether it is one of the `tasks/*` methods.
    pub fn is_task_method(self) -> bool {
        matches!(self, Self::GetTask | Self::UpdateTask | Self::CancelTask)
    }

    /// Whether it may be answered with `input_required`.
    pub fn may_ask(self) -> bool {
        matches!(self, Self::CallTool | Self::GetPrompt | Self::ReadResource)
    }
}
