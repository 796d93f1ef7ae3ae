FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN scripts/dist && mv dist/*/ /release && mv /release/adaptive-pg-mcp / && mv dist/*.spdx.json /release

FROM gcr.io/distroless/static-debian13:nonroot
COPY --from=build /adaptive-pg-mcp /usr/local/bin/
COPY --from=build /release /usr/share/doc/adaptive-pg-mcp
USER 65532:65532
# A container's own files end with it, so they are no place for undo records.
ENV HOME=/nonexistent
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/adaptive-pg-mcp"]
CMD ["serve", "-config", "/etc/adaptive-pg-mcp/server.yaml"]
