//! Lists the tools, prompts and resources that a caller can see, and announces changes to them.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use toolgate_catalog::{Notice, View};
use toolgate_core::memory::Claim;
use toolgate_engine::Engine;
use toolgate_store::StoreError;
use toolgate_wire::Era;
use toolgate_wire::json::ObjectWriter;
use toolgate_wire::request::ListKind;
use toolgate_wire::result::{COMPLETE, RESULT_TYPE};
use toolgate_wire::rpc::{self, RpcError};

use crate::outgoing::{ClientSender, OutgoingMessage};
use crate::{Requester, Service};

#[derive(Default)]
struct VisibleLists {
    view: Arc<View>,
    /// They are listed after the tools.
    notices: Vec<Notice>,
    /// The resources and their templates, each as a JSON array.
    resources: Arc<[String; 2]>,
}

impl VisibleLists {
    async fn of(
        engine: &Engine,
        Requester { principal, endpoint }: &Requester,
        wanted: &[ListKind],
    ) -> Result<Self, StoreError> {
        let (view, notices) = engine.view_with_notices(principal, endpoint).await?;
        let has_resources =
            wanted.iter().any(|list| matches!(list, ListKind::Resources | ListKind::Templates));
        let resources = if has_resources {
            Box::pin(engine.resource_lists(principal, endpoint)).await?
        } else {
            Arc::default()
        };
        Ok(Self { view, notices, resources })
    }

    /// One list, as a JSON array.
    fn get(&self, what: ListKind, era: Era) -> Cow<'_, str> {
        let [resources, templates] = &*self.resources;
        match what {
            ListKind::Tools => self.tools(era),
            ListKind::Prompts => self.view.prompt_list().into(),
            ListKind::Resources => resources.into(),
            ListKind::Templates => templates.into(),
        }
    }

    fn differs_from(&self, other: &Self, what: ListKind) -> bool {
        self.get(what, Era::Modern) != other.get(what, Era::Modern)
    }

    /// About the size of one list. Unlike [`get`](Self::get), it copies nothing.
    fn bytes_of(&self, what: ListKind, era: Era) -> usize {
        match what {
            ListKind::Tools => self.view.list(era).len(),
            _ => self.get(what, era).len(),
        }
    }

    fn tools(&self, era: Era) -> Cow<'_, str> {
        let tools = self.view.list(era);
        if self.notices.is_empty() {
            return tools.into();
        }
        let unclosed = tools.strip_suffix(']').unwrap_or(tools);
        let comma = if unclosed == "[" { "" } else { "," };
        let notices = Vec::from_iter(self.notices.iter().map(Notice::definition)).join(",");
        format!("{unclosed}{comma}{notices}]").into()
    }
}

impl Service {
    pub(crate) async fn list(
        &self,
        what: ListKind,
        requester: &Requester,
        era: Era,
        memory: &Claim,
    ) -> Result<String, RpcError> {
        self.engine.first_listings_at(&requester.endpoint).await;
        Box::pin(self.engine.list_as(&requester.principal, &requester.endpoint)).await;
        if matches!(what, ListKind::Resources | ListKind::Templates) {
            self.engine.first_resources().await;
        }
        let lists = VisibleLists::of(&self.engine, requester, &[what]).await.map_err(|cause| {
            RpcError::new(rpc::INTERNAL_ERROR, format!("Cannot list the {}: {cause}", what.key()))
        })?;
        memory.hold_result(lists.bytes_of(what, era)).await;
        let list = lists.get(what, era);
        let mut result = ObjectWriter::with_capacity(list.len() + 96);
        result.raw(what.key(), &list);
        if era == Era::Modern {
            mark_uncacheable(&mut result);
        }
        Ok(result.finish())
    }

    /// Notes what `requester` can see of the `wanted` lists. The future that it returns announces
    /// each change to that, until the stream closes, the credential ends or the gateway drains.
    pub(crate) async fn announce_changes(
        &self,
        requester: &Requester,
        wanted: Vec<ListKind>,
        to_client: ClientSender,
        params: String,
    ) -> impl Future<Output = ()> + use<> {
        let engine = Arc::clone(&self.engine);
        let requester = requester.clone();
        let draining = self.draining.clone();
        let mut changes = engine.changes();
        let token_lifetime = requester
            .principal
            .token()
            .map(|token| token.expires.duration_since(SystemTime::now()).unwrap_or_default());
        let mut seen = VisibleLists::of(&engine, &requester, &wanted).await.unwrap_or_default();
        async move {
            let announce = async {
                while changes.changed().await.is_ok()
                    && !engine.has_lost_credential(&requester.principal).await
                {
                    let Ok(lists) = Box::pin(VisibleLists::of(&engine, &requester, &wanted)).await
                    else {
                        continue;
                    };
                    let changed = wanted.iter().filter(|list| lists.differs_from(&seen, **list));
                    let mut methods = Vec::from_iter(changed.map(|list| list.announcement().1));
                    methods.dedup();
                    for method in methods {
                        let notification = rpc::notification(method, &params);
                        let _ = to_client.send(OutgoingMessage::interim(notification)).await;
                    }
                    seen = lists;
                }
            };
            tokio::select! {
                () = announce => {}
                () = to_client.closed() => {}
                () = tokio::time::sleep(token_lifetime.unwrap_or(Duration::MAX)) => {}
                () = draining.cancelled() => {}
            }
        }
    }
}

/// Anything can be withheld at any moment, so no client should keep a list.
pub fn mark_uncacheable(result: &mut ObjectWriter) -> &mut ObjectWriter {
    result.string(RESULT_TYPE, COMPLETE).raw("ttlMs", "0").string("cacheScope", "private")
}
