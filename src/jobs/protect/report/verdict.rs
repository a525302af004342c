//! The outcome of a review: the answer, its audit records, and what must be done before it is given.

use crate::admission::Response;
use crate::base::text::listed;
use crate::jobs::protect::decide::FieldPlan;
use crate::jobs::protect::input::Change;
use crate::model::audit::{Action, Record};
use crate::services::copies::Errand;

pub struct Verdict {
    pub response: Response,
    pub records: Vec<Record>,
    /// With a record of this change that names no field, for telling how it went.
    pub errand: Option<Box<(Errand, Record)>>,
}

impl From<Response> for Verdict {
    fn from(response: Response) -> Self {
        Self { response, records: Vec::new(), errand: None }
    }
}

impl Verdict {
    pub(in crate::jobs::protect) fn refusal(change: &Change<'_>, fields: Vec<String>, message: &str) -> Self {
        Self::from(Response::refuse(message)).recording(change, Action::Denied, fields)
    }

    pub(in crate::jobs::protect) fn recording(self, change: &Change<'_>, action: Action, fields: Vec<String>) -> Self {
        self.with_record(record(change, action, fields))
    }

    pub(in crate::jobs::protect) fn with_errand(self, change: &Change<'_>, errand: Option<Errand>) -> Self {
        Self { errand: errand.map(|errand| Box::new((errand, record(change, Action::Saved, Vec::new())))), ..self }
    }

    pub fn with_record(mut self, record: Record) -> Self {
        self.response.annotate(record.action.name(), listed(&record.fields));
        self.records.push(record);
        self
    }

    pub fn with_warnings(self, warnings: impl IntoIterator<Item = String>) -> Self {
        Self { response: self.response.with_warnings(warnings), ..self }
    }
}

pub fn names(fields: &[&FieldPlan<'_>]) -> Vec<String> {
    fields.iter().map(|planned| planned.field.name.clone()).collect()
}

fn record(change: &Change<'_>, action: Action, fields: Vec<String>) -> Record {
    Record {
        user: change.user.username.clone(),
        manager: change.sender.manager.clone(),
        fields,
        dry_run: change.dry_run,
        ..Record::about(change.subject(), &change.namespace, action)
    }
}
