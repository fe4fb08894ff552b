# From the repository's root: docker build -f deploy/Dockerfile -t stepkeep .
FROM rust:1-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY crates crates
COPY docs docs
RUN cargo build --release --locked --no-default-features -p stepkeep-cli

FROM debian:bookworm-slim
# tini reaps the processes that tools leave behind.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home stepkeep
COPY --from=build /source/target/release/stepkeep /usr/local/bin/
USER stepkeep
WORKDIR /home/stepkeep
ENTRYPOINT ["tini", "--", "stepkeep"]
CMD ["worker"]
