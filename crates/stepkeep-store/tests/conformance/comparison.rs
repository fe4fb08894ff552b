//! Random operations on all the stores at once. Each must give the answers of the one in memory.

use super::*;

const RUNS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];
const FLOWS: [&str; 2] = ["one", "two"];

#[derive(Debug)]
enum Operation {
    Create {
        id: &'static str,
        flow: &'static str,
        topic: Option<&'static str>,
    },
    Fork {
        id: &'static str,
        original: &'static str,
    },
    ClaimWrite(&'static str, Write),
    Claim {
        id: &'static str,
        revive: bool,
    },
    ClaimDue(DueQuery),
    /// `batch.after` is how far the position is off.
    Append {
        id: &'static str,
        batch: Batch,
        takes_mail: bool,
    },
    /// `amendment.after` is how far the position is off.
    Amend(&'static str, Amendment),
    Abandon(&'static str),
    Post(&'static str, Request),
    Remove(&'static str),
    Restart,
}

fn pick<T: Copy>(random: &mut fastrand::Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn random_operation(random: &mut fastrand::Rng, now: i64) -> Operation {
    let id = pick(random, &RUNS);
    let gate = GateId(random.u32(1..=2));
    match random.u32(..51) {
        0..=5 => Operation::Create {
            id,
            flow: pick(random, &FLOWS),
            topic: pick(random, &[None, Some("x"), Some("y"), Some("key"), Some("key")]),
        },
        6..=10 => Operation::Claim { id, revive: random.bool() },
        11..=14 => {
            let mut some_flows =
                || FLOWS.iter().filter(|_| random.u32(..5) == 0).map(|flow| flow.to_string()).collect();
            let (except_needs, except_flows) = (some_flows(), some_flows());
            Operation::ClaimDue(DueQuery {
                now: Timestamp::from_millis(now),
                limit: random.usize(1..=2),
                except_needs,
                except_flows,
            })
        }
        15..=28 => {
            let status =
                pick(random, &[Status::Waiting, Status::Waiting, Status::Queued, Status::Completed, Status::Failed]);
            let has_timer = status == Status::Waiting && random.bool();
            let release = Release {
                status,
                wake_at: has_timer.then(|| Timestamp::from_millis(now + random.i64(0..20))),
                checkpoint: random.bool().then(|| now.to_string()),
            };
            let (gates_opened, gates_closed) = if random.bool() { (vec![gate], vec![]) } else { (vec![], vec![gate]) };
            let batch = Batch {
                after: u64::from(random.u32(..10) == 0),
                gates_opened,
                gates_closed,
                despite_mail: status == Status::Failed && random.bool(),
                release: (random.u32(..4) > 0).then_some(release),
                ..Batch::default()
            };
            Operation::Append { id, batch, takes_mail: random.bool() }
        }
        29 => Operation::Abandon(id),
        30..=32 => Operation::Post(id, Request::Decide { gate, decision: Decision::Reject { reason: None } }),
        33 | 34 => Operation::Post(id, Request::Signal(Signal::default())),
        35 | 36 => Operation::Post(id, Request::Cancel { keep: false }),
        37 | 38 => Operation::Remove(id),
        39 | 40 => Operation::Fork { id, original: pick(random, &RUNS) },
        41..=43 => {
            let (place, request) = (pick(random, &["x", "y"]), pick(random, &["1", "2"]));
            Operation::ClaimWrite(id, Write { seq: now.unsigned_abs(), ..write(place, request) })
        }
        44..=47 => {
            let (after, gates_closed) = (u64::from(random.u32(..10) == 0), vec![gate; random.usize(..2)]);
            let needs = pick(random, &FLOWS).into();
            Operation::Amend(id, Amendment { after, gates_closed, needs, wakes: random.bool(), records: Vec::new() })
        }
        48 | 49 => Operation::Post(id, Request::Wake),
        _ => Operation::Restart,
    }
}

/// One store, with the leases that it has given out.
struct Subject {
    name: &'static str,
    connect: Box<dyn Fn() -> Box<dyn Store>>,
    store: Box<dyn Store>,
    leases: std::collections::HashMap<String, Lease>,
}

impl Subject {
    fn new(name: &'static str, connect: impl Fn() -> Box<dyn Store> + 'static) -> Self {
        Self { name, store: connect(), connect: Box::new(connect), leases: Default::default() }
    }

    /// The answer in words, without the numbers that a store is free to choose.
    async fn apply(&mut self, operation: &Operation, now: i64) -> Result<String> {
        let at_now = |seq| Record { time: Timestamp::from_millis(now), ..record(seq, json!(now)) };
        Ok(match operation {
            Operation::Create { id, flow, topic } => {
                let queue = topic.map(|name| match name {
                    "key" => two_at_a_time(),
                    _ => Queue::Topic(Topic { user: "ann".into(), name: name.into() }),
                });
                self.store.create(Header { queue, ..header(id, flow) }, at_now(1)).await?.to_string()
            }
            Operation::Fork { id, original } => {
                self.store.families().create(original).await?;
                let original = Some(original.to_string());
                self.store.create(Header { original, ..header(id, FLOWS[0]) }, at_now(1)).await?.to_string()
            }
            Operation::ClaimWrite(id, write) => {
                self.store.summary(id).await?;
                format!("{:?}", self.store.families().claim_write(id, write, Reused::default()).await?)
            }
            Operation::Claim { id, revive } => match self.store.claim(id, *revive).await? {
                Claim::Taken(taken) => self.keep(taken),
                refused => format!("{refused:?}"),
            },
            Operation::ClaimDue(due) => {
                let taken = self.store.claim_due(due.clone()).await?;
                taken.into_iter().map(|taken| self.keep(taken)).collect()
            }
            Operation::Append { id, batch, takes_mail } => {
                let Some(lease) = self.leases.get(*id) else { return Ok("no lease".into()) };
                let after = self.store.summary(id).await?.last_seq + batch.after;
                let inbox = if *takes_mail { self.store.inbox(id).await? } else { Vec::new() };
                let mail_taken = inbox.into_iter().map(|(number, _)| number).collect();
                let batch = Batch { after, records: vec![at_now(after + 1)], mail_taken, ..batch.clone() };
                format!("{:?}", self.store.append(lease, &batch).await?)
            }
            Operation::Amend(id, amendment) => {
                let after = self.store.summary(id).await?.last_seq + amendment.after;
                let amendment = Amendment { after, records: vec![at_now(after + 1)], ..amendment.clone() };
                self.store.amend(id, amendment).await?.to_string()
            }
            Operation::Abandon(id) => match self.leases.get(*id) {
                Some(lease) => self.store.abandon(lease).await.is_ok().to_string(),
                None => "no lease".into(),
            },
            Operation::Post(id, request) => format!("{:?}", self.store.post(id, mail(request.clone())).await?),
            Operation::Remove(id) => self.store.remove(id).await?.to_string(),
            Operation::Restart => {
                self.store = (self.connect)();
                self.leases.clear();
                String::new()
            }
        })
    }

    fn keep(&mut self, Taken { lease, recovered, flow, needs, has_family }: Taken) -> String {
        let described = format!(
            "took {} of {flow}, which needs {needs}, recovered: {recovered}, family: {has_family}. ",
            lease.run
        );
        self.leases.insert(lease.run.clone(), lease);
        described
    }

    /// All that can be seen of its runs.
    async fn contents(&self) -> Result<Vec<String>> {
        let gated = ids(&*self.store, Filter { with_open_gates: true, ..Filter::default() }).await;
        let mut contents = vec![format!("backlog {}, gated {gated:?}", self.store.backlog().await?)];
        for run in self.store.list(Filter::default()).await? {
            let inbox: Vec<_> = self.store.inbox(&run.id).await?.into_iter().map(|(_, mail)| mail.request).collect();
            let checkpoint = self.store.checkpoint(&run.id).await?;
            let (ended, end_number) = (run.ended.map(|_| Timestamp::default()), run.end_number.map(|_| 0));
            let run = Summary { number: 0, ended, end_number, ..run };
            contents.push(format!("{run:?} {inbox:?} {checkpoint:?}"));
        }
        Ok(contents)
    }
}

/// `SEEDS=500` runs more.
#[tokio::test]
async fn the_stores_agree_on_random_operations() {
    for seed in 0..std::env::var("SEEDS").map_or(6, |seeds| seeds.parse().unwrap()) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut reference = Subject::new("memory", in_memory());
        let mut others = vec![Subject::new("SQLite", in_sqlite())];
        #[cfg(unix)]
        others.extend(in_postgres().map(|connect| Subject::new("PostgreSQL", connect)));

        for now in 1..=250 {
            let operation = random_operation(&mut random, now);
            let answer = reference.apply(&operation, now).await.map_err(|error| error.to_string());
            let contents = reference.contents().await.unwrap();
            for other in &mut others {
                let place = format!("{} at step {now} of seed {seed}: {operation:?}", other.name);
                assert_eq!(other.apply(&operation, now).await.map_err(|error| error.to_string()), answer, "{place}");
                assert_eq!(other.contents().await.unwrap(), contents, "{place}");
            }
        }
    }
}
