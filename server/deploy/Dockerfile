# Both programs in one image. From the root of the checkout:
#   docker build -f server/deploy/Dockerfile -t patrolsync .
FROM --platform=$BUILDPLATFORM golang:1.26-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X github.com/patrolsync/patrolsync/server/internal/platform/cli.release=$VERSION" \
    -o /out/ ./server/cmd/...

# Alpine has the root certificates, and a wget for health checks.
FROM alpine:3.22
RUN mkdir -m 700 /data && chown 65532:65532 /data
COPY --from=build /out/ /usr/local/bin/
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
WORKDIR /data
ENV DATA_DIR=/data
VOLUME /data
EXPOSE 8080 9090
# Both programs answer this on OPS_ADDR.
HEALTHCHECK --start-period=30s CMD ["wget", "-qO", "/dev/null", "http://127.0.0.1:9090/api/ready"]
CMD ["patrolsync", "serve"]
