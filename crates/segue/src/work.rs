//! The two kinds of workflow, where commands treat them alike.

use std::sync::Arc;

use segue_core::{Error, Job, Plan, Result, WorkflowName};
use segue_engine::feed::Feed;
use segue_engine::{Progress, Stage, Status, Workflow};

use crate::stored::Spec;
use crate::{connect, feeds};

pub enum Work {
    Move(Box<Workflow>),
    Feed(Arc<dyn Feed>),
}

impl Work {
    /// Opens no connection yet.
    pub fn new(name: &WorkflowName, spec: &Spec, job: Job) -> Result<Self> {
        Ok(match feeds::feed(name, spec, job)? {
            Some(_) if spec.via.is_some() => {
                return Err(
                    Error::usage("--via is for a move between two databases").hint("leave it out")
                );
            }
            Some(feed) => Self::Feed(feed),
            None => Self::Move(Box::new(connect::workflow(name, spec)?)),
        })
    }

    pub fn addresses(&self) -> [String; 2] {
        match self {
            Self::Move(workflow) => workflow.addresses(),
            Self::Feed(feed) => feed.addresses(),
        }
    }

    pub async fn progress(&self) -> Result<Progress> {
        match self {
            Self::Move(workflow) => workflow.progress().await,
            Self::Feed(feed) if feed.has_started().await? => Ok(Progress::Started),
            Self::Feed(_) => Ok(Progress::NotStarted),
        }
    }

    pub async fn plan(&self, job: Job) -> Result<Plan> {
        match self {
            Self::Move(workflow) => {
                let mut plan = workflow.planner.plan(job, &workflow.accepted).await?;
                if let Some(via) = &workflow.via {
                    plan.findings.extend(via.check().await);
                }
                Ok(plan)
            }
            Self::Feed(feed) => feed.check().await,
        }
    }

    /// No server is asked about a workflow that has `ended`.
    pub async fn status(&self, ended: Option<Stage>) -> Status {
        match (self, ended) {
            (Self::Move(workflow), Some(stage)) => workflow.ended_status(stage),
            (Self::Move(workflow), None) => workflow.status().await,
            (Self::Feed(feed), Some(stage)) => Status::one_way(stage, feed.addresses()),
            (Self::Feed(feed), None) => feed.status().await,
        }
    }
}
