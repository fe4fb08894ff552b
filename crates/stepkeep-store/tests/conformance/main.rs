//! What every store must do. A back end joins by one line at the end of this file, and a case by one in the macro.
#![cfg(test)]

mod attachments;
mod comparison;
mod conversations;
mod families;
mod helpers;
mod inbox;
mod index;
mod items;
mod journals;
mod leases;
mod ledger;
mod lists;
mod people;
#[cfg(unix)]
mod postgres;
mod queues;

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};
use stepkeep_core::{
    Concurrency, Decision, Entry, GateId, Parties, Queue, Record, Reused, Status, Timestamp, Topic, Write,
};
use stepkeep_store::*;

use self::helpers::*;

/// Each call stands for a new process on the same runs. Dropping a store is that process's death.
type Connect<'a> = &'a dyn Fn() -> Box<dyn Store>;

macro_rules! conformance {
    ($backend:ident, $connect:expr) => {
        conformance!($backend, $connect;
            attachments {
                an_attachment_is_its_users_until_their_last_run_with_it_goes,
                a_run_that_is_not_created_brings_no_attachment,
                a_fork_keeps_its_originals_attachments,
                a_conversation_keeps_those_attachments_of_its_run_that_it_names,
            }
            conversations {
                a_conversation_grows_with_its_commit_and_outlasts_its_run,
            }
            families {
                a_family_knows_its_writes_until_its_last_run_is_removed,
                of_forks_that_race_for_a_write_one_gets_it,
                a_listed_write_stays_as_it_is,
            }
            inbox {
                one_of_racing_decisions_is_accepted,
                a_run_is_not_released_over_unread_mail,
                a_release_despite_mail_keeps_the_mail,
                an_owner_hears_of_new_mail_only,
            }
            index {
                a_run_is_unindexed_until_the_index_has_all_of_it,
                a_search_finds_the_same_by_a_rare_term_and_by_a_common_one,
                indexed_gates_come_by_rank_while_they_are_open,
                usage_is_added_once_and_outlasts_runs_and_names,
            }
            items {
                of_racers_for_an_item_one_changes_it,
                items_are_listed_by_namespace_and_by_user_until_they_expire,
            }
            journals {
                an_id_is_created_once,
                any_value_comes_back_as_it_went_in,
                a_refused_append_changes_nothing_and_spares_the_others,
                a_checkpoint_lasts_until_the_next_or_the_end,
                a_cached_result_lasts_until_it_expires_or_its_run_is_removed,
                removing_a_run_harms_no_other,
            }
            leases {
                a_live_owner_keeps_its_run_and_a_dead_one_loses_it,
                a_lease_ends_with_its_release,
                an_amendment_needs_an_idle_run_and_ends_a_dead_owners_lease,
                workers_share_what_is_due_and_leave_what_they_cannot_run,
                what_has_been_due_longest_is_taken_first,
            }
            ledger {
                racers_pass_no_limit_and_move_a_mark_once,
                a_tally_expires_when_its_last_change_says,
            }
            lists {
                runs_are_listed_by_status_and_by_open_gates,
                lists_come_in_pages_from_either_end,
                ends_are_numbered_in_order_and_no_number_is_given_twice,
            }
            people {
                runs_are_listed_by_user,
                secrets_come_with_their_run_and_outlast_only_a_failure,
                a_vote_wakes_its_run_and_closes_no_gate,
            }
            queues {
                runs_on_a_topic_go_one_at_a_time_in_order,
                of_runs_created_at_once_one_holds_the_topic,
                of_runs_created_at_once_as_many_go_on_as_their_queue_is_wide,
                a_queue_may_have_any_width,
                the_backlog_counts_runs_behind_a_topic,
            }
        );
    };
    ($backend:ident, $connect:expr; $($subject:ident { $($case:ident,)* })*) => {
        mod $backend {
            use super::*;
            $($(#[tokio::test]
            async fn $case() {
                if let Some(connect) = $connect {
                    crate::$subject::$case(&connect).await;
                }
            })*)*
        }
    };
}

fn in_memory() -> impl Fn() -> Box<dyn Store> {
    let store = MemoryStore::default();
    move || Box::new(store.connect())
}

fn in_sqlite() -> impl Fn() -> Box<dyn Store> {
    let folder = tempfile::tempdir().unwrap();
    move || Box::new(SqliteStore::open(&folder.path().join("store.db")).unwrap())
}

#[cfg(unix)]
fn in_postgres() -> Option<impl Fn() -> Box<dyn Store>> {
    use std::sync::atomic::{AtomicU32, Ordering};

    static SCHEMAS: AtomicU32 = AtomicU32::new(0);
    let server = postgres::Postgres::shared()?;
    let schema = SCHEMAS.fetch_add(1, Ordering::SeqCst);
    Some(move || {
        let url = format!("{}?schema=s{schema}", server.url);
        let store = PostgresStore::new(&url, Duration::from_secs(60), &Default::default()).unwrap();
        store.connect().unwrap();
        Box::new(store) as _
    })
}

conformance!(memory, Some(in_memory()));
conformance!(sqlite, Some(in_sqlite()));
#[cfg(unix)]
conformance!(postgresql, in_postgres());
