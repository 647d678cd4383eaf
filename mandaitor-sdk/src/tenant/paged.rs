use std::collections::HashSet;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::stream::{self, BoxStream, Stream, StreamExt, TryStreamExt};
use serde::de::DeserializeOwned;

use super::TenantClient;
use super::client::MAX_LIMIT;
use crate::{Error, Result};

/// A paged list as a [`Stream`] of its items. Pages are fetched as it is read, empty ones are
/// passed over, and a cursor that repeats is an error. So is a page of 200 items that does not say
/// whether the list goes on; that error comes after its items.
#[must_use = "nothing is fetched until it is read"]
pub struct Paged<T>(BoxStream<'static, Result<T>>);

impl<T> Paged<T> {
    /// The next item, or `None` at the end of the list.
    pub async fn try_next(&mut self) -> Result<Option<T>> {
        self.0.try_next().await
    }

    /// Fetches every remaining page, and gives all their items.
    pub async fn all(self) -> Result<Vec<T>> {
        self.0.try_collect().await
    }
}

impl<T> Stream for Paged<T> {
    type Item = Result<T>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<T>>> {
        self.0.poll_next_unpin(context)
    }
}

impl<T> fmt::Debug for Paged<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Paged").finish_non_exhaustive()
    }
}

struct Reader {
    client: TenantClient,
    path: Vec<String>,
    limit: String,
    filter: Option<(&'static str, String)>,
    cursor: Option<String>,
    seen: HashSet<String>,
}

impl Reader {
    /// One page, and what follows it: nothing, the reader of the next page, or an error.
    async fn read<T: DeserializeOwned>(mut self) -> Result<(Vec<T>, Option<Result<Self>>)> {
        let path: Vec<_> = self.path.iter().map(String::as_str).collect();
        let mut query = vec![("limit", self.limit.as_str())];
        query.extend(self.filter.as_ref().map(|(name, value)| (*name, value.as_str())));
        query.extend(self.cursor.as_deref().map(|cursor| ("cursor", cursor)));
        let (page, response) = self.client.page(&path, &query).await?;
        let fails = |why| Some(Err::<Self, Error>(response.unreadable("next_cursor", why)));
        let rest = match page.next_cursor {
            None if page.items.len() >= MAX_LIMIT && !page.has_cursor_field => {
                fails("a full page has none, so it is not known whether the list goes on")
            }
            None => None,
            Some(next) if self.seen.insert(next.clone()) => {
                Some(Ok(Self { cursor: Some(next), ..self }))
            }
            Some(_) => fails("it repeats, so the list would never end"),
        };
        Ok((page.items, rest))
    }
}

impl TenantClient {
    pub(super) fn paged<T: DeserializeOwned + Send + 'static>(
        &self,
        path: Result<&[&str]>,
        limit: usize,
        filter: Option<(&'static str, String)>,
    ) -> Paged<T> {
        self.paged_from(None, path, limit, filter, |item, _| item)
    }

    /// Begins at `cursor`. `wrap` gets each item together with the cursor of its page.
    pub(super) fn paged_from<T: DeserializeOwned + Send + 'static, Wrapped: Send + 'static>(
        &self,
        cursor: Option<String>,
        path: Result<&[&str]>,
        limit: usize,
        filter: Option<(&'static str, String)>,
        wrap: fn(T, Option<&str>) -> Wrapped,
    ) -> Paged<Wrapped> {
        let first = path.map(|path| Reader {
            client: self.clone(),
            path: path.iter().map(|&segment| segment.to_owned()).collect(),
            limit: limit.to_string(),
            filter,
            cursor,
            seen: HashSet::new(),
        });
        let pages = stream::try_unfold(Some(first), move |reader| async move {
            let Some(reader) = reader else { return Result::<_>::Ok(None) };
            let reader = reader?;
            let cursor = reader.cursor.clone();
            let (items, next) = reader.read::<T>().await?;
            let items =
                items.into_iter().map(move |item| Result::<_>::Ok(wrap(item, cursor.as_deref())));
            Ok(Some((stream::iter(items), next)))
        });
        Paged(pages.try_flatten().boxed())
    }
}
