//! A description as tools. What cannot be converted costs one operation, and is reported.

mod access;
mod agentkit;
mod arguments;
mod body;
mod operations;
mod parameters;
mod responses;
mod tool;

use std::collections::{BTreeMap, BTreeSet};

use operations::Operation;
use responses::Responses;
use toolgate_adapter::Offer;
use toolgate_config::OpenApi;
use toolgate_wire::text::excerpt;
use typed_arena::Arena;

use crate::conformance::Conformance;
use crate::description::{Description, RefError, Source, Stamps};
use crate::plan::Scheme;
use crate::schema::{Direction, Library};
use crate::{Inspection, auth, prose};

const MAX_TOOLS: usize = 10_000;
const MAX_LIST_BYTES: usize = 128 << 20;
/// For the unlisted schemas of all tools together.
const MAX_WHOLE_BYTES: usize = 32 << 20;

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("its description cannot be read: {0}")]
    Unreadable(String),
    #[error(
        "`spec` is no description of OpenAPI 2.0 to 3.2, as it has no `paths`; it should be the JSON or YAML itself, and not a page that shows it. JSON can have no `//` comment"
    )]
    NoDescription,
    #[error("{0}")]
    Credential(String),
}

#[derive(Debug, thiserror::Error)]
enum Skip {
    #[error(transparent)]
    Reference(#[from] RefError),
    #[error("{0}")]
    Unreadable(String),
    #[error("it is not an operation object")]
    NoOperation,
    #[error("the gateway does not send that method")]
    Method,
    #[error("its path is too long, has an unclosed `{{`, or leads out of the service's own")]
    Path,
    #[error("a required parameter lacks `name` or `in`")]
    NamelessParameter,
    #[error("a required parameter is in the unknown place `{}`", excerpt(.0, 64))]
    Location(String),
    #[error("`{}` is not a media type", excerpt(.0, 64))]
    MediaType(String),
    #[error("it has no `x-agentkit`, which the namespace requires")]
    Unmarked,
    #[error("the `rate_limit` of its `x-agentkit` is `{}`, which is not a rate like `100req/h`", excerpt(.0, 64))]
    Rate(String),
    #[error("`x-agentkit` says `requires_auth`, and no credential is configured; {0}")]
    NoCredential(String),
    #[error(
        "the namespace is at its limit of {MAX_TOOLS} tools or 128 MiB; choose some with `include`"
    )]
    Full,
}

pub struct Conversion {
    pub inspection: Inspection,
    pub conformance: Conformance,
    pub stamps: Stamps,
    /// The origins that calls go to.
    pub servers: BTreeSet<String>,
}

struct Converter<'d, 'a> {
    api: &'d OpenApi,
    description: &'d Description<'a>,
    schemes: BTreeMap<String, Scheme>,
    library: Library<'d, 'a>,
    responses: Responses<'d, 'a>,
    whole_allowance: usize,
    servers: BTreeSet<String>,
    /// Why some operation has no server.
    no_server: Option<String>,
    /// The server of the first operation, as the description has it.
    described_base: Option<String>,
}

/// Blocks.
pub fn convert(api: &OpenApi, source: &Source) -> Result<Conversion, LoadError> {
    let arena = Arena::new();
    let description = Description::open(source, &arena).map_err(LoadError::Unreadable)?;
    if ["paths", "openapi", "swagger"].iter().all(|key| description.root.get(key).is_none()) {
        return Err(LoadError::NoDescription);
    }
    let paths = description.root.get("paths").map(|paths| description.follow(paths));
    paths.transpose().map_err(|error| LoadError::Unreadable(error.to_string()))?;
    let schemes = access::schemes(&description);
    auth::check(api, &schemes).map_err(LoadError::Credential)?;
    let mut converter = Converter {
        api,
        description: &description,
        schemes,
        library: Library::new(&description, Direction::Request),
        responses: Responses::new(&description),
        whole_allowance: MAX_WHOLE_BYTES,
        servers: BTreeSet::new(),
        no_server: None,
        described_base: None,
    };
    let inspection = converter.all(&operations::all(&description))?;
    let (conformance, servers) = (converter.responses.finish(), converter.servers);
    Ok(Conversion { inspection, conformance, servers, stamps: description.into_stamps() })
}

impl<'a> Converter<'_, 'a> {
    fn all(&mut self, operations: &[Operation<'a>]) -> Result<Inspection, LoadError> {
        let OpenApi { include, exclude, .. } = self.api;
        let is_chosen = |operation: &&Operation<'_>| {
            (include.is_empty() || include.iter().any(|filter| operation.matches(filter)))
                && !exclude.iter().any(|filter| operation.matches(filter))
        };
        let (mut offer, mut lacking, mut bytes) = (Offer::of_tools(Vec::new()), Vec::new(), 0);
        for operation in operations.iter().filter(is_chosen) {
            let has_room = offer.tools.len() < MAX_TOOLS && bytes < MAX_LIST_BYTES;
            match if has_room { self.tool(operation) } else { Err(Skip::Full) } {
                Ok(definition) => {
                    bytes += definition.len();
                    offer.tools.push(definition);
                }
                Err(skip) => {
                    if matches!(skip, Skip::NoCredential(_)) {
                        lacking.push((operation.name.clone(), skip.to_string()));
                    }
                    let route = operation.route();
                    offer.skipped.push((
                        operation.name.clone(),
                        format!("{} is skipped: {skip}", excerpt(&route, 200)),
                    ));
                }
            }
        }
        if let Some((_, why)) = lacking.first().filter(|_| offer.tools.is_empty()) {
            return Err(LoadError::Credential(why.clone()));
        }
        offer.instructions = self.instructions();
        offer.warnings = self.warnings(operations);
        Ok(Inspection {
            offer,
            lacking_credentials: lacking.into_iter().map(|(name, _)| name).collect(),
        })
    }

    fn instructions(&self) -> Option<String> {
        let kit = self.description.member(self.description.root, agentkit::KEY)?;
        self.description
            .text(kit, "description")
            .map(|words| prose::shortened(&prose::tidy(&words), 4000))
    }

    fn warnings(&self, operations: &[Operation<'a>]) -> Vec<String> {
        let filters = self.api.include.iter().chain(&self.api.exclude);
        let idle =
            filters.filter(|filter| !operations.iter().any(|operation| operation.matches(filter)));
        let mut warnings = Vec::from_iter(
            idle.map(|filter| format!("the filter `{}` matches no operation", filter.text)),
        );
        warnings.extend(self.no_server.iter().map(|why| format!("calls will fail: {why}")));
        let described = self.described_base.as_deref().unwrap_or_default();
        let host_and_path = described
            .split_once("//")
            .map(|(_, rest)| rest.find('/').and_then(|at| rest.get(at..)).unwrap_or_default());
        let path = host_and_path.unwrap_or(described).trim_end_matches('/');
        if path.starts_with('/') && self.api.base_url.as_ref().is_some_and(|url| url.path() == "/")
        {
            warnings.push(format!("`base_url` has no path, and the description's server has `{}`; add that if calls get HTTP 404", excerpt(path, 100)));
        }
        warnings
            .extend(operations.is_empty().then(|| "its description has no operations".to_owned()));
        warnings
    }
}
