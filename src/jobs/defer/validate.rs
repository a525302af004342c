//! Judges a Deferred as it is written.

use crate::admission::{Operation, Response, Review};
use crate::base::text::listed;
use crate::model::deferred::problems;

pub fn validate(review: &Review) -> Response {
    let changes_spec = matches!(review.operation, Operation::Create | Operation::Update)
        && review.object["spec"] != review.old_object["spec"];
    match problems(&review.object, &review.namespace) {
        problems if changes_spec && !problems.is_empty() => {
            Response::refuse(&listed(problems.into_iter().map(|problem| problem.message)))
        }
        _ => Response::allow(),
    }
}
