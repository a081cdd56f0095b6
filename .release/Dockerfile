# From the repository's root: docker build -f .release/Dockerfile --build-arg VERSION=v1.2.0 -t keel .
# The image has git and Go. Build on it to add your agent's CLI and your project's toolchain.
FROM golang:1.26-trixie AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
RUN CGO_ENABLED=1 go build -trimpath -buildvcs=false -ldflags "-s -w -X keel/engine.release=$VERSION" -o /keel ./cmd/keel

FROM golang:1.26-trixie
COPY --from=build /keel /usr/local/bin/keel
RUN useradd --create-home --uid 1000 keel && install -d -o keel -g keel /state /work
USER 1000
# The container ends with its one process, so a detached worker would be killed in mid-turn.
ENV HOME=/home/keel GOPATH=/home/keel/go KEEL_HOME=/state KEEL_EPHEMERAL=true
VOLUME /state
WORKDIR /work
ENTRYPOINT ["keel"]
CMD ["serve"]
