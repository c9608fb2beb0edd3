ARG BUILD_IMAGE=node:24-slim
ARG RUNTIME_IMAGE=gcr.io/distroless/nodejs24-debian13:nonroot

FROM ${BUILD_IMAGE} AS build
WORKDIR /build
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY tsconfig.json ./
COPY .config/build.mjs .config/
COPY cmd cmd
COPY src src
# The link and the first line let `kubectl exec POD -- certferry status` work with no shell.
RUN npm run build \
    && mkdir -p /out/opt /out/usr/local/bin \
    && mv dist /out/opt/certferry \
    && sed -i '1c#!/nodejs/bin/node --lite-mode' /out/opt/certferry/certferry.js \
    && ln -s /opt/certferry/certferry.js /out/usr/local/bin/certferry

FROM ${RUNTIME_IMAGE}
COPY --from=build /out/ /
COPY LICENSE /opt/certferry/
USER 65532:65532
EXPOSE 9753
# The flag saves memory, and NODE_OPTIONS does not accept it.
ENTRYPOINT ["/nodejs/bin/node", "--lite-mode", "/opt/certferry/certferry.js"]
