name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    strategy:
      matrix:
        node: ['20.19', '24.23']
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v7
        with:
          node-version: ${{ matrix.node }}
          cache: npm
      - uses: mamba-org/setup-micromamba@v3
      - name: Install Debian's programs and allow user namespaces
        run: |
          sudo .ci/install-debian
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: npm ci
      - run: npm run lint
      - run: npm run typecheck
      - run: npm run demo
      - run: npm test
      - run: npm run tools -- caddy mysql valkey mongodb mongosh bench traefik minio
      - run: npm run test:debian
      - run: .ci/install-check

  pods:
    runs-on: ubuntu-24.04
    env:
      TEST_KUBECONFIG: ${{ github.workspace }}/.tools/kubeconfig
      TEST_IMAGE: certferry:dev
      TEST_NGINX_IMAGE: nginx:1.28-alpine
      TEST_HAPROXY_IMAGE: haproxy:3.2
      TEST_POSTGRES_IMAGE: postgres:18
      TEST_REDIS_IMAGE: redis:7
      TEST_MARIADB_IMAGE: mariadb:11
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v7
        with:
          node-version: '24'
          cache: npm
      - uses: mamba-org/setup-micromamba@v3
      - uses: helm/kind-action@v1
        with:
          cluster_name: certferry
      - run: npm ci
      - run: npm run tools
      - run: sudo .ci/install-debian
      - name: Load the images
        run: |
          docker build -t "$TEST_IMAGE" .
          kind load docker-image --name certferry "$TEST_IMAGE"
          kind get kubeconfig --name certferry >"$TEST_KUBECONFIG"
      - name: Run the pod tests, with moto where both they and the pods reach it
        run: |
          gateway=$(docker inspect -f '{{.NetworkSettings.Networks.kind.Gateway}}' certferry-control-plane)
          .tools/moto/bin/moto_server -H "$gateway" -p 5000 >/dev/null 2>&1 &
          curl -fsS --retry 30 --retry-connrefused --retry-delay 1 -o /dev/null "http://$gateway:5000/moto-api/"
          TEST_AWS_ENDPOINT="http://$gateway:5000" npm run test:pods
