//! Yes-or-no answers about nodes that many pods share.
//!
//! Most workloads have the same tolerations and selectors. So whether those leave a node open is
//! worked out once, when the first such pod is tried on that node. Later searches pass over the
//! nodes that said no, 64 at a time.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use fixedbitset::FixedBitSet;
use serde::Serialize;

use super::NodeId;

/// These bound the memory that unusual pods can take. Past them, answers are worked out again.
const MAX_QUESTIONS: usize = 1_024;
const MAX_QUESTION_BYTES: usize = 4_096;

/// Some of a cluster's nodes, by [`NodeId`].
pub(super) type NodeSet = FixedBitSet;

/// The answers to one question.
#[derive(Clone, Default)]
pub(super) struct NodeAnswers(Rc<RefCell<KnownAnswers>>);

#[derive(Default)]
struct KnownAnswers {
    yes: NodeSet,
    no: NodeSet,
}

/// The answers for one set of nodes, by the question in JSON.
#[derive(Default)]
pub(super) struct AnswerCache(RefCell<HashMap<String, NodeAnswers>>);

impl NodeAnswers {
    pub fn get_or(&self, id: NodeId, work_out: impl FnOnce() -> bool) -> bool {
        let (yes, no) = {
            let known = self.0.borrow();
            (known.yes.contains(id), known.no.contains(id))
        };
        if yes || no {
            return yes;
        }
        let answer = work_out();
        self.set(id, answer);
        answer
    }

    pub fn set(&self, id: NodeId, answer: bool) {
        let KnownAnswers { yes, no } = &mut *self.0.borrow_mut();
        if answer { yes } else { no }.grow_and_insert(id);
    }

    /// Removes the nodes that have said no.
    pub fn rule_out(&self, nodes: &mut NodeSet) {
        nodes.difference_with(&self.0.borrow().no);
    }
}

impl AnswerCache {
    /// `question` must hold all that the answers depend on, besides the node.
    pub fn answers_to(&self, question: impl Serialize) -> NodeAnswers {
        let question = serde_json::to_string(&question).ok();
        let Some(question) = question.filter(|json| json.len() <= MAX_QUESTION_BYTES) else {
            return NodeAnswers::default();
        };
        let mut by_question = self.0.borrow_mut();
        if by_question.len() == MAX_QUESTIONS {
            by_question.clear();
        }
        by_question.entry(question).or_default().clone()
    }
}
