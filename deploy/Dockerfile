# From the project's root: docker build --file deploy/Dockerfile --tag toolgate .
#
# The image has no shell, Node.js or Python. For upstreams that are programs, copy /usr/local/bin/toolgate
# from it into an image that has them.

FROM rust:1-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package toolgate && strip target/release/toolgate && mkdir /state

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /source/target/release/toolgate /usr/local/bin/toolgate
COPY --from=build --chown=65532:65532 /state /var/lib/toolgate
USER 65532:65532
ENV TOOLGATE_CONFIG=/etc/toolgate/gateway.toml TOOLGATE_LOG_FORMAT=json
EXPOSE 8700 8701
ENTRYPOINT ["/usr/local/bin/toolgate"]
CMD ["serve"]
