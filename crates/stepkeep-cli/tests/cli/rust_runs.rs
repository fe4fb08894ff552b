//! The binary on a run whose code it does not have.

use stepkeep::{Context, Question, Result, Runtime};

use crate::shell::Shell;

struct Order;

#[stepkeep::flow]
impl Order {
    #[start]
    async fn count(&self, cx: Context) -> Result<u8> {
        Ok(cx.ask(Question::new("How many?")).await?)
    }

    #[listen(count)]
    async fn price(&self, _: Context, count: u8) -> Result<u32> {
        Ok(u32::from(count) * 7)
    }
}

#[tokio::test]
async fn a_rust_run_is_shown_drawn_and_decided_without_its_code() {
    let (shell, flow) = (Shell::new(), Order.into_flow().unwrap());
    let runtime = Runtime::open(shell.path(".stepkeep/store.db")).unwrap();
    let run = runtime.start_as("r", &flow, ()).await.unwrap();
    run.wait().await.unwrap();

    assert!(shell.run("show r", 0).out.contains("How many?"));
    assert!(shell.run("graph --run r", 0).out.contains("n0 --> n1"));
    assert!(shell.run("answer r --value 300", 2).err.contains("255"));
    assert!(shell.run("answer r --value 6", 3).err.contains("only the program that started it"));
    let done = async {
        while !run.report().await.unwrap().output::<u32>().is_ok_and(|price| price == 42) {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    };
    tokio::select! {
        failed = runtime.work() => panic!("{failed:?}"),
        done = tokio::time::timeout(std::time::Duration::from_secs(60), done) => done.unwrap(),
    }
}
