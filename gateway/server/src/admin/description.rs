//! The API's OpenAPI description: what all its operations share, around what the handlers declare.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use toolgate_config::Role;
use utoipa::OpenApi as _;
use utoipa::openapi::path::Operation;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, OpenApi, Ref, RefOr, ResponseBuilder};

use super::error::ErrorBody;

const ERRORS: &str = "400 for a bad request, 401 or 403 for the credential, 404, \
    409 if the state has moved on, 429, or 503 if a store is away.";

#[derive(utoipa::OpenApi)]
#[openapi(
    info(
        title = "toolgate admin API",
        version = "1",
        description = "`x-role` is the least role that an operation needs.",
    ),
    servers((url = "http://127.0.0.1:8701")),
    security(("operator" = [])),
    components(schemas(ErrorBody)),
)]
struct Preamble;

/// Marks every operation of `description` as needing `role`.
pub fn set_role(description: &mut OpenApi, role: Role) {
    for operation in operations(description) {
        operation.extensions.get_or_insert_default().insert("x-role".into(), role.as_str().into());
    }
}

/// Adds the preamble, the credential and the errors to the description of the `routes`.
pub fn complete(routes: OpenApi) -> OpenApi {
    let mut description = Preamble::openapi().merge_from(routes);
    // axum's `{*name}` also matches slashes, which OpenAPI has no way to say.
    let paths = std::mem::take(&mut description.paths.paths).into_iter();
    description.paths.paths = paths.map(|(path, item)| (path.replace("{*", "{"), item)).collect();

    let error = Content::new(Some(Ref::from_schema_name("Error")));
    let problem = ResponseBuilder::new().description(ERRORS).content("application/json", error);
    let components = description.components.get_or_insert_default();
    components.responses.insert("Problem".into(), problem.into());
    components
        .add_security_scheme("operator", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    for operation in operations(&mut description) {
        // They would be the names of this crate's modules.
        operation.tags = None;
        let responses = &mut operation.responses.responses;
        for response in responses.values_mut() {
            if let RefOr::T(success) = response {
                success.description = "Done.".into();
            }
        }
        responses.insert("default".into(), Ref::from_response_name("Problem").into());
    }
    description
}

fn operations(description: &mut OpenApi) -> impl Iterator<Item = &mut Operation> {
    let items = description.paths.paths.values_mut();
    items
        .flat_map(|item| [&mut item.get, &mut item.put, &mut item.post, &mut item.delete])
        .flatten()
}

/// This description
#[utoipa::path(
    get,
    path = "/api/openapi.json",
    operation_id = "describe",
    responses((status = OK, body = Object)),
)]
pub async fn describe(Extension(description): Extension<Arc<OpenApi>>) -> Response {
    Json(&*description).into_response()
}
