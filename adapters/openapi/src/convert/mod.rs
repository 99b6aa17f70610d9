//! Converts a description to tools. What cannot be converted costs one operation, and is reported.
//!
//! Throughout, `path_item` is an OpenAPI Path Item Object, and `operation_node` is the Operation
//! Object within it.

mod access;
mod agentkit;
mod arguments;
mod body;
mod operations;
mod parameters;
mod responses;
mod routes;
mod tool;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use operations::DescribedOperation;
use responses::Responses;
use toolgate_adapter::Offer;
use toolgate_config::OpenApi;
use toolgate_wire::text::excerpt;
use typed_arena::Arena;

use crate::conformance::Conformance;
use crate::description::{Description, DocumentHashes, DocumentSource, RefError};
use crate::plan::Scheme;
use crate::request::routes::Routes;
use crate::schema::{Direction, SchemaLibrary};
use crate::{Inspection, auth, prose};

const MAX_TOOLS: usize = 10_000;
const MAX_LIST_BYTES: usize = 128 << 20;
/// The limit on the unlisted schemas of all tools together.
const MAX_WHOLE_BYTES: usize = 32 << 20;

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("its description cannot be read: {0}")]
    Unreadable(String),
    #[error(
        "`spec` is no description of OpenAPI 2.0 to 3.2, as it has no `paths`; it should be the \
         JSON or YAML itself, and not a page that shows it. JSON can have no `//` comment"
    )]
    NoDescription,
    #[error("{0}")]
    Credential(String),
}

/// Why an operation does not become a tool.
#[derive(Debug, thiserror::Error)]
enum SkipReason {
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
    #[error(
        "the `rate_limit` of its `x-agentkit` is `{}`, which is not a rate like `100req/h`",
        excerpt(.0, 64)
    )]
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
    pub routes: Routes,
    pub hashes: DocumentHashes,
    /// The origins that calls go to.
    pub servers: BTreeSet<String>,
}

struct Converter<'d, 'a> {
    api: &'d OpenApi,
    description: &'d Description<'a>,
    schemes: BTreeMap<String, Scheme>,
    library: SchemaLibrary<'d, 'a>,
    responses: Responses<'d, 'a>,
    /// What is left of [`MAX_WHOLE_BYTES`].
    whole_allowance: usize,
    servers: BTreeSet<String>,
    /// Why some operation has no server.
    no_server: Option<String>,
    /// The server of the first operation, as the description has it.
    described_base: Option<String>,
}

/// Reads the description at `source`, and converts its operations. Blocks.
pub fn convert(api: &OpenApi, source: &DocumentSource) -> Result<Conversion, LoadError> {
    let arena = Arena::new();
    let description = Description::open(source, &arena).map_err(LoadError::Unreadable)?;
    if ["paths", "openapi", "swagger"].iter().all(|key| description.root.get(key).is_none()) {
        return Err(LoadError::NoDescription);
    }
    if let Some(paths) = description.root.get("paths") {
        description.follow(paths).map_err(|error| LoadError::Unreadable(error.to_string()))?;
    }
    let schemes = access::schemes(&description);
    auth::check(api, &schemes).map_err(LoadError::Credential)?;
    let mut converter = Converter {
        api,
        description: &description,
        schemes,
        library: SchemaLibrary::new(&description, Direction::Request),
        responses: Responses::new(&description),
        whole_allowance: MAX_WHOLE_BYTES,
        servers: BTreeSet::new(),
        no_server: None,
        described_base: None,
    };
    let (inspection, routes) = converter.convert_all(&operations::all(&description))?;
    Ok(Conversion {
        inspection,
        routes,
        conformance: converter.responses.finish(),
        servers: converter.servers,
        hashes: description.into_hashes(),
    })
}

impl<'a> Converter<'_, 'a> {
    fn convert_all(
        &mut self,
        operations: &[DescribedOperation<'a>],
    ) -> Result<(Inspection, Routes), LoadError> {
        let OpenApi { include, exclude, .. } = self.api;
        let is_chosen = |operation: &&DescribedOperation<'_>| {
            (include.is_empty() || include.iter().any(|filter| operation.matches(filter)))
                && !exclude.iter().any(|filter| operation.matches(filter))
        };
        let mut offer = Offer::of_tools(Vec::new());
        let mut lacking = Vec::new();
        let mut tools = HashSet::new();
        let mut bytes = 0;
        for operation in operations.iter().filter(is_chosen) {
            let has_room = offer.tools.len() < MAX_TOOLS && bytes < MAX_LIST_BYTES;
            let converted = if has_room { self.tool(operation) } else { Err(SkipReason::Full) };
            match converted {
                Ok(definition) => {
                    bytes += definition.len();
                    offer.tools.push(definition);
                    tools.insert(&*operation.name);
                }
                Err(skip) => {
                    if matches!(skip, SkipReason::NoCredential(_)) {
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
        if offer.tools.is_empty()
            && let Some((_, why)) = lacking.first()
        {
            return Err(LoadError::Credential(why.clone()));
        }
        offer.instructions = self.instructions();
        offer.warnings = self.warnings(operations);
        let lacking_credentials = lacking.into_iter().map(|(name, _)| name).collect();
        Ok((Inspection { offer, lacking_credentials }, self.routes(operations, &tools)))
    }

    fn instructions(&self) -> Option<String> {
        let kit = self.description.member(self.description.root, agentkit::KEY)?;
        self.description
            .text(kit, "description")
            .map(|words| prose::shortened(&prose::tidy(&words), 4000))
    }

    fn warnings(&self, operations: &[DescribedOperation<'a>]) -> Vec<String> {
        let filters = self.api.include.iter().chain(&self.api.exclude);
        let unmatched =
            filters.filter(|filter| !operations.iter().any(|operation| operation.matches(filter)));
        let mut warnings = Vec::from_iter(
            unmatched.map(|filter| format!("the filter `{}` matches no operation", filter.text)),
        );
        warnings.extend(self.no_server.iter().map(|why| format!("calls will fail: {why}")));
        let described = self.described_base.as_deref().unwrap_or_default();
        let after_host = described
            .split_once("//")
            .map(|(_, rest)| rest.find('/').and_then(|at| rest.get(at..)).unwrap_or_default());
        let path = after_host.unwrap_or(described).trim_end_matches('/');
        if path.starts_with('/') && self.api.base_url.as_ref().is_some_and(|url| url.path() == "/")
        {
            warnings.push(format!(
                "`base_url` has no path, and the description's server has `{}`; \
                 add that if calls get HTTP 404",
                excerpt(path, 100)
            ));
        }
        if operations.is_empty() {
            warnings.push("its description has no operations".to_owned());
        }
        warnings
    }
}
