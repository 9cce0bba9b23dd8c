//! Yes-or-no answers about nodes that many pods share.
//!
//! Most workloads have the same tolerations and selectors. So whether those leave a node open is
//! worked out once, when the first such pod is tried on that node.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use serde::Serialize;

use super::NodeId;

/// These bound the memory that unusual pods can take. Past them, answers are worked out again.
const MAX_QUESTIONS: usize = 1_024;
const MAX_QUESTION_BYTES: usize = 4_096;

/// The answers to one question, by [`NodeId`].
#[derive(Clone)]
pub(super) struct NodeAnswers(Rc<[Cell<Option<bool>>]>);

/// The answers for one set of nodes, by the question in JSON.
pub(super) struct AnswerCache {
    node_count: usize,
    by_question: RefCell<HashMap<String, NodeAnswers>>,
}

impl NodeAnswers {
    pub fn get_or(&self, id: NodeId, work_out: impl FnOnce() -> bool) -> bool {
        let Some(known) = self.0.get(id) else { return false };
        let answer = known.get().unwrap_or_else(work_out);
        known.set(Some(answer));
        answer
    }
}

impl AnswerCache {
    pub fn new(node_count: usize) -> Self {
        Self { node_count, by_question: RefCell::default() }
    }

    /// `question` must hold all that the answers depend on, besides the node.
    pub fn answers_to(&self, question: impl Serialize) -> NodeAnswers {
        let unknown = || NodeAnswers(vec![Cell::new(None); self.node_count].into());
        let question = serde_json::to_string(&question).ok();
        let Some(question) = question.filter(|json| json.len() <= MAX_QUESTION_BYTES) else {
            return unknown();
        };
        let mut by_question = self.by_question.borrow_mut();
        if by_question.len() == MAX_QUESTIONS {
            by_question.clear();
        }
        by_question.entry(question).or_insert_with(unknown).clone()
    }
}
