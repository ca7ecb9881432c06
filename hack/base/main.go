// Command base runs a command with KO_DEFAULTBASEIMAGE naming an image that holds only CA certificates.
// ko takes a base only from a registry, so this serves one on loopback. A release thus depends on
// nothing that go.mod does not pin.
package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"time"

	"github.com/breml/rootcerts/embedded"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// The port is fixed because ko records the base's name, which so becomes part of each digest.
const (
	address   = "127.0.0.1:5719"
	reference = address + "/certificates:latest"
)

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: base COMMAND [ARG...]")
	}
	if err := run(exec.Command(os.Args[1], os.Args[2:]...)); err != nil {
		log.Fatal(err)
	}
}

func run(command *exec.Cmd) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: registry.New(registry.Logger(log.New(io.Discard, "", 0))), ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // A failure shows when the base is pushed.
	defer server.Close()

	base, err := build()
	if err != nil {
		return err
	}
	if err := remote.WriteIndex(name.MustParseReference(reference), base); err != nil {
		return err
	}
	command.Env, command.Stdout, command.Stderr = append(os.Environ(), "KO_DEFAULTBASEIMAGE="+reference), os.Stdout, os.Stderr
	return command.Run()
}

func build() (v1.ImageIndex, error) {
	// The autoscaler needs them to export telemetry over TLS.
	certificates := embedded.MozillaCACertificatesPEM()
	var files bytes.Buffer
	archive := tar.NewWriter(&files)
	err := archive.WriteHeader(&tar.Header{Name: "etc/ssl/certs/ca-certificates.crt", Mode: 0o644, Size: int64(len(certificates))})
	_, writeErr := io.WriteString(archive, certificates)
	if err := errors.Join(err, writeErr, archive.Close()); err != nil {
		return nil, err
	}

	var index v1.ImageIndex = empty.Index
	for _, architecture := range []string{"amd64", "arm64"} {
		config := &v1.ConfigFile{OS: "linux", Architecture: architecture, RootFS: v1.RootFS{Type: "layers"}, Config: v1.Config{User: "65532:65532"}}
		image, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), config)
		if err == nil {
			image, err = mutate.AppendLayers(image, static.NewLayer(files.Bytes(), types.OCIUncompressedLayer))
		}
		if err != nil {
			return nil, err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: config.Platform()}})
	}
	return index, nil
}
