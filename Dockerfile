FROM rust:1.100-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY src src
# Cargo reads the manifest of every target, though it builds none of these.
COPY benches benches
COPY tests/fuzz tests/fuzz
# Naming the target keeps the static flag off the build scripts and macros.
RUN target=$(rustc --print host-tuple) \
 && RUSTFLAGS="-C target-feature=+crt-static -C strip=symbols" cargo build --release --locked --bin poolguard --target "$target" \
 && cp "target/$target/release/poolguard" /poolguard

FROM scratch
COPY --from=build /poolguard /poolguard
USER 65532:65532
# Made as the user above, who can then write a development certificate here.
WORKDIR /home
EXPOSE 8443 8080
ENTRYPOINT ["/poolguard"]
CMD ["serve", "--listen", "0.0.0.0:8443", "--admin-listen", "0.0.0.0:8080"]
