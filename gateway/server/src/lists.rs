//! What a caller can see of tools, prompts and resources, and word of its changing.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use toolgate_catalog::View;
use toolgate_engine::Engine;
use toolgate_store::StoreError;
use toolgate_wire::Era;
use toolgate_wire::json::ObjectWriter;
use toolgate_wire::request::Listed;
use toolgate_wire::result::{COMPLETE, RESULT_TYPE};
use toolgate_wire::rpc::{self, RpcError};

use crate::outgoing::{Outbound, Outlet};
use crate::{Audience, Service};

#[derive(Default)]
struct Lists {
    view: Arc<View>,
    resources: Arc<[String; 2]>,
}

impl Lists {
    async fn of(
        engine: &Engine,
        Audience { principal, endpoint }: &Audience,
        wanted: &[Listed],
    ) -> Result<Self, StoreError> {
        let view = engine.view(principal, endpoint).await?;
        let has_resources =
            wanted.iter().any(|list| matches!(list, Listed::Resources | Listed::Templates));
        let resources = if has_resources {
            Box::pin(engine.resource_lists(principal, endpoint)).await?
        } else {
            Arc::default()
        };
        Ok(Self { view, resources })
    }

    /// As a JSON array.
    fn get(&self, what: Listed, era: Era) -> &str {
        let [resources, templates] = &*self.resources;
        match what {
            Listed::Tools => self.view.list(era),
            Listed::Prompts => self.view.prompt_list(),
            Listed::Resources => resources,
            Listed::Templates => templates,
        }
    }
}

impl Service {
    pub(crate) async fn list(
        &self,
        what: Listed,
        audience: &Audience,
        era: Era,
    ) -> Result<String, RpcError> {
        self.engine.first_listings().await;
        if matches!(what, Listed::Resources | Listed::Templates) {
            self.engine.first_resources().await;
        }
        let lists = Lists::of(&self.engine, audience, &[what]).await.map_err(|cause| {
            RpcError::new(rpc::INTERNAL_ERROR, format!("Cannot list the {}: {cause}", what.key()))
        })?;
        let mut result = ObjectWriter::with_capacity(lists.get(what, era).len() + 96);
        result.raw(what.key(), lists.get(what, era));
        if era == Era::Modern {
            uncached(&mut result);
        }
        Ok(result.finish())
    }

    /// Notes what `audience` can see of the `wanted` lists. The future that it returns tells
    /// `outlet` of each change to that, until it closes, its credential ends or the gateway drains.
    pub(crate) async fn announce_changes(
        &self,
        audience: &Audience,
        wanted: Vec<Listed>,
        outlet: Outlet,
        params: String,
    ) -> impl Future<Output = ()> + use<> {
        let (engine, audience, draining) =
            (Arc::clone(&self.engine), audience.clone(), self.draining.clone());
        let mut changes = engine.changes();
        let token_lasts = audience
            .principal
            .token()
            .map(|token| token.expires.duration_since(SystemTime::now()).unwrap_or_default());
        let mut seen = Lists::of(&engine, &audience, &wanted).await.unwrap_or_default();
        async move {
            let announce = async {
                while changes.changed().await.is_ok()
                    && !engine.has_lost_credential(&audience.principal).await
                {
                    let Ok(lists) = Box::pin(Lists::of(&engine, &audience, &wanted)).await else {
                        continue;
                    };
                    let changed = wanted.iter().filter(|list| {
                        lists.get(**list, Era::Modern) != seen.get(**list, Era::Modern)
                    });
                    let mut methods = Vec::from_iter(changed.map(|list| list.announcement().1));
                    methods.dedup();
                    for method in methods {
                        let _ = outlet
                            .send(Outbound::Interim(rpc::notification(method, &params)))
                            .await;
                    }
                    seen = lists;
                }
            };
            tokio::select! {
                () = announce => {}
                () = outlet.closed() => {}
                () = tokio::time::sleep(token_lasts.unwrap_or(Duration::MAX)) => {}
                () = draining.cancelled() => {}
            }
        }
    }
}

/// Anything can be withheld at any moment, so no client should keep a list.
pub fn uncached(result: &mut ObjectWriter) -> &mut ObjectWriter {
    result.string(RESULT_TYPE, COMPLETE).raw("ttlMs", "0").string("cacheScope", "private")
}
