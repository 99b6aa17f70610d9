//! Posts a question to a check's service, over connections that are kept for the next one.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::timeout;
use toolgate_adapter::{SendGate, UpstreamError};
use toolgate_config::{Check, HttpEndpoint};
use toolgate_core::cpu_bound;
use toolgate_http::{Dialer, Pool, SendError, decoded, signed_post, whole};
use toolgate_wire::trace::TraceContext;

use super::CheckError;

/// An answer may be this much longer than twice its question, as a rewrite holds all of the data.
const ANSWER_ALLOWANCE_BYTES: usize = 1 << 20;
/// Reloads can leave the pools of checks that are gone. Past this many, all are dropped.
const MAX_POOLS: usize = 256;

#[derive(Default)]
pub struct CheckClient {
    /// By the check's name, with the endpoint that each was made for.
    pools: Mutex<HashMap<String, (HttpEndpoint, Arc<Pool>)>>,
}

impl CheckClient {
    /// Returns the body of the service's answer. All of it comes within the check's timeout.
    pub(super) async fn post(
        &self,
        check: &Check,
        id: &str,
        trace: Option<TraceContext>,
        body: String,
    ) -> Result<String, CheckError> {
        let exchange = self.exchange(check, id, trace, body);
        timeout(check.timeout, exchange).await.map_err(|_| CheckError::Timeout(check.timeout))?
    }

    async fn exchange(
        &self,
        check: &Check,
        id: &str,
        trace: Option<TraceContext>,
        body: String,
    ) -> Result<String, CheckError> {
        let pool = self.pool_for(check).await.map_err(CheckError::Unreachable)?;
        let max_bytes = body.len().saturating_mul(2).saturating_add(ANSWER_ALLOWANCE_BYTES);
        let mut request =
            cpu_bound(body.len(), || signed_post(&check.endpoint, id, body, check.secret.as_ref()));
        pool.dialer.address(&mut request);
        let headers = request.headers_mut();
        headers.extend(trace.iter().flat_map(TraceContext::headers));
        if let Ok(id) = id.parse() {
            headers.insert("x-request-id", id);
        }

        // Sent as a write is, it takes no connection that the service may be about to close.
        let sent = pool.send(request, &SendGate::default(), false).await;
        let (response, lease) =
            sent.map_err(SendError::into_cause).map_err(CheckError::Unreachable)?;
        if !response.status().is_success() {
            return Err(CheckError::Status(response.status().as_u16()));
        }
        let mut body = decoded(response).into_body();
        let bytes = whole(&mut body, max_bytes).await.map_err(CheckError::Unreachable)?;
        pool.put_back(lease);
        String::from_utf8(bytes).map_err(|_| CheckError::NotJson)
    }

    async fn pool_for(&self, check: &Check) -> Result<Arc<Pool>, UpstreamError> {
        if let Some((endpoint, pool)) = self.pools.lock().get(&check.name)
            && *endpoint == check.endpoint
        {
            return Ok(Arc::clone(pool));
        }
        let pool = Arc::new(Pool::new(Dialer::new(&check.endpoint).await?));
        let mut pools = self.pools.lock();
        if pools.len() >= MAX_POOLS {
            pools.clear();
        }
        pools.insert(check.name.clone(), (check.endpoint.clone(), Arc::clone(&pool)));
        Ok(pool)
    }
}
