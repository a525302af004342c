ARG BUILDER_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=scratch

FROM ${BUILDER_IMAGE} AS build
WORKDIR /src
COPY . .
# Linked statically, so the runtime image needs no libc and no shell.
RUN cargo rustc --locked --release --bin holdfast -- -C target-feature=+crt-static \
 && install -D target/release/holdfast /image/holdfast

# For a release, scripts/dist gives this stage a cross-compiled binary in place of the first.
FROM ${RUNTIME_IMAGE}
COPY --from=build /image/ /
# The allocator would keep freed memory for a second. Under a flood of large reviews that passes the limit of 256 MiB.
ENV MIMALLOC_PURGE_DELAY=10
USER 65532:65532
EXPOSE 8080 8443
ENTRYPOINT ["/holdfast"]
CMD ["serve"]
