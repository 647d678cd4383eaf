//! Reads a paged list as a stream, following its cursors.

use std::collections::HashSet;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::stream::{self, BoxStream, Stream, StreamExt, TryStreamExt};
use serde::de::DeserializeOwned;

use super::TenantClient;
use super::client::MAX_PAGE_SIZE;
use crate::{Error, Result};

/// A list that is fetched page by page as you read it.
///
/// Call [`all`](Self::all) to collect every item, or [`try_next`](Self::try_next) for one at a
/// time. It is also a [`Stream`].
///
/// Besides a failed call, two things end the list with an error, because it may be incomplete: a
/// cursor that repeats, and a page of at least 200 items that has no cursor field. The error comes
/// after that page's items. A shorter page without that field is taken to be the last.
#[must_use = "nothing is fetched until it is read"]
pub struct Paged<T>(BoxStream<'static, Result<T>>);

impl<T> Paged<T> {
    /// Returns the next item, or `None` at the end of the list. It fetches another page when
    /// necessary.
    pub async fn try_next(&mut self) -> Result<Option<T>> {
        self.0.try_next().await
    }

    /// Fetches every remaining page, and returns all their items.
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

/// What is needed to fetch the next page of a list.
struct PageRequest {
    client: TenantClient,
    path: Vec<String>,
    limit: String,
    filter: Option<(&'static str, String)>,
    cursor: Option<String>,
    seen_cursors: HashSet<String>,
}

impl PageRequest {
    /// Fetches the page. Returns its items and what follows them: the request for the next page, an
    /// error, or `None` at the end of the list.
    async fn fetch<T: DeserializeOwned>(mut self) -> Result<(Vec<T>, Option<Result<Self>>)> {
        let path: Vec<_> = self.path.iter().map(String::as_str).collect();
        let mut query = vec![("limit", self.limit.as_str())];
        query.extend(self.filter.as_ref().map(|(name, value)| (*name, value.as_str())));
        query.extend(self.cursor.as_deref().map(|cursor| ("cursor", cursor)));
        let (page, response) = self.client.get_page(&path, &query).await?;
        let cursor_error = |why| Some(Err::<Self, Error>(response.unreadable("next_cursor", why)));
        let next_request = match page.next_cursor {
            None if page.items.len() >= MAX_PAGE_SIZE && !page.has_cursor_field => {
                cursor_error("a full page has none, so it is not known whether the list goes on")
            }
            None => None,
            Some(next) if self.seen_cursors.insert(next.clone()) => {
                Some(Ok(Self { cursor: Some(next), ..self }))
            }
            Some(_) => cursor_error("it repeats, so the list would never end"),
        };
        Ok((page.items, next_request))
    }
}

impl TenantClient {
    /// Returns the list at `path`. If `path` is an error, the stream yields that error when it is
    /// first read.
    pub(super) fn paged<T: DeserializeOwned + Send + 'static>(
        &self,
        path: Result<&[&str]>,
        limit: usize,
        filter: Option<(&'static str, String)>,
    ) -> Paged<T> {
        self.paged_from(None, path, limit, filter, |item, _| item)
    }

    /// Returns the list from `cursor` on. Each item is passed through `wrap`, together with the
    /// cursor of its page.
    pub(super) fn paged_from<T: DeserializeOwned + Send + 'static, Wrapped: Send + 'static>(
        &self,
        cursor: Option<String>,
        path: Result<&[&str]>,
        limit: usize,
        filter: Option<(&'static str, String)>,
        wrap: fn(T, Option<&str>) -> Wrapped,
    ) -> Paged<Wrapped> {
        let first = path.map(|path| PageRequest {
            client: self.clone(),
            path: path.iter().map(|&segment| segment.to_owned()).collect(),
            limit: limit.to_string(),
            filter,
            cursor,
            seen_cursors: HashSet::new(),
        });
        // The state is what follows the previous page, so an error there comes after its items.
        let pages = stream::try_unfold(Some(first), move |request| async move {
            let Some(request) = request else { return Result::<_>::Ok(None) };
            let request = request?;
            let cursor = request.cursor.clone();
            let (items, next) = request.fetch::<T>().await?;
            let items =
                items.into_iter().map(move |item| Result::<_>::Ok(wrap(item, cursor.as_deref())));
            Ok(Some((stream::iter(items), next)))
        });
        Paged(pages.try_flatten().boxed())
    }
}
