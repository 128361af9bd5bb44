//! An endpoint together with the user's login to it, if it takes one.

use std::{borrow::Cow, sync::Arc};

use http::{HeaderMap, Method, Response, StatusCode, header};
use url::Url;

use super::{Endpoint, headers::SESSION};
use crate::json::Rope;
use crate::net::{IfStale, NetError, ResponseBody};
use crate::oauth::{OAuthError, Tokens};

pub struct Authorized {
    pub endpoint: Endpoint,
    pub tokens: Option<Arc<Tokens>>,
}

#[derive(Debug, thiserror::Error)]
pub enum SendError {
    #[error(transparent)]
    Net(#[from] NetError),
    /// The server has not acted on the request.
    #[error(transparent)]
    Login(#[from] OAuthError),
}

impl Authorized {
    /// A 401 comes before any work, so even a call can be sent once more with a new token.
    pub async fn send(
        &self,
        method: Method,
        url: &Url,
        extra: &HeaderMap,
        body: &Rope,
        if_stale: IfStale,
    ) -> Result<Response<ResponseBody>, SendError> {
        let Some(tokens) = &self.tokens else {
            return Ok(self.endpoint.send(method, url, extra, body, if_stale).await?);
        };
        let (mut bearer, mut may_retry) = (tokens.bearer().await?, true);
        loop {
            let mut extra = Cow::Borrowed(extra);
            if let Some(value) = bearer.as_ref().and_then(|bearer| bearer.header()) {
                extra.to_mut().insert(header::AUTHORIZATION, value);
            }
            let response = self.endpoint.send(method.clone(), url, &extra, body, if_stale).await?;
            let (head, body) = response.into_parts();
            if head.status == StatusCode::FORBIDDEN
                && let Some(error) = tokens.forbidden(&head.headers).await
            {
                return Err(error.into());
            }
            if head.status != StatusCode::UNAUTHORIZED {
                return Ok(Response::from_parts(head, body));
            }
            bearer = if may_retry { tokens.replace(bearer).await? } else { None };
            may_retry = false;
            // Without a challenge, it may be the session that the server no longer knows.
            let may_mean_session =
                extra.contains_key(SESSION) && !head.headers.contains_key(header::WWW_AUTHENTICATE);
            match bearer {
                Some(_) => body.discard(),
                None if may_mean_session => return Ok(Response::from_parts(head, body)),
                None => return Err(tokens.unauthorized(&head.headers).await.into()),
            }
        }
    }

    pub fn mask(&self, text: &str) -> String {
        self.tokens.as_ref().map_or_else(|| text.into(), |tokens| tokens.mask(text))
    }
}
