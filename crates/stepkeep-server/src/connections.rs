//! Accepting connections. Anyone can open one without a token, so their number and their idle time are limited.

use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use stepkeep_http::open_files;
use stepkeep_runtime::Runtime;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_io_timeout::TimeoutWriter;

/// How long a connection may go without the whole head of a request.
const HEADER_TIMEOUT: Duration = Duration::from_secs(15);

/// How long a client may go without reading any of an answer that is waiting for it.
const WRITE_TIMEOUT: Duration = Duration::from_secs(20);

/// Returns once the runtime is stopped and every request has its answer.
pub(crate) async fn serve(listener: TcpListener, router: Router, runtime: Runtime) {
    let (mut connections, limit) = (JoinSet::new(), open_files::for_connections());
    loop {
        tokio::select! {
            () = runtime.stopped() => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < limit => match accepted {
                Ok((stream, _)) => {
                    connections.spawn(answer(stream, router.clone(), runtime.clone()));
                }
                // Such as running out of file descriptors, which an immediate retry would only meet again.
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            },
        }
    }
    drop(listener);
    connections.join_all().await;
}

async fn answer(stream: TcpStream, router: Router, runtime: Runtime) {
    let _ = stream.set_nodelay(true);
    let mut stream = TimeoutWriter::new(stream);
    stream.set_timeout(Some(WRITE_TIMEOUT));
    let (io, service) = (TokioIo::new(Box::pin(stream)), TowerToHyperService::new(router));
    let mut connection = std::pin::pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEADER_TIMEOUT)
            .serve_connection(io, service)
    );
    tokio::select! {
        _ = connection.as_mut() => return,
        () = runtime.stopped() => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}
