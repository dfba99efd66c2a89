# Build from the repository's root: docker build -f deploy/Dockerfile -t millrace .
FROM golang:1.26.8-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
# The tag builds in the time zones that columns can name, since the image has none.
RUN CGO_ENABLED=0 go build -trimpath -tags timetzdata -ldflags=-s -o /millrace ./cmd/millrace

# Alpine brings root certificates, and a wget for health checks.
FROM alpine:3.22.1
COPY --from=build /millrace /usr/local/bin/millrace
RUN adduser -D -u 65532 -h /var/lib/millrace millrace
USER 65532:65532
WORKDIR /var/lib/millrace
EXPOSE 8083
ENTRYPOINT ["millrace"]
CMD ["worker"]
