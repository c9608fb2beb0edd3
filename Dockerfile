# One pinned Node both builds and runs. 24.17 to 24.19 cannot verify an IPv6 server.
# Stay on Node 24: from 25 on, Node needs libatomic, which the runtime's base lacks.
ARG BUILD_IMAGE=node:24.23-trixie-slim
ARG RUNTIME_IMAGE=runtime

FROM ${BUILD_IMAGE} AS build
WORKDIR /build
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY tsconfig.json ./
COPY .config/build.mjs .config/
COPY .config/build .config/build
COPY cmd cmd
COPY src src
# The link and the first line let `kubectl exec POD -- certferry status` work with no shell.
RUN npm run build \
    && mkdir -p /out/opt /out/usr/local/bin \
    && mv dist /out/opt/certferry \
    && sed -i '1c#!/nodejs/bin/node' /out/opt/certferry/certferry.js \
    && ln -s /opt/certferry/certferry.js /out/usr/local/bin/certferry

FROM gcr.io/distroless/cc-debian13:nonroot AS runtime
COPY --from=build /usr/local/bin/node /nodejs/bin/node
COPY --from=build /usr/local/LICENSE /nodejs/LICENSE

FROM ${RUNTIME_IMAGE}
COPY --from=build /out/ /
COPY LICENSE /opt/certferry/
USER 65532:65532
EXPOSE 9753
# Fewer threads save memory. V8's own flags are in cmd/memory.ts: here, they would discard Node's own compiled code.
ENTRYPOINT ["/nodejs/bin/node", "--v8-pool-size=1", "/opt/certferry/certferry.js"]
