// Command image wraps a binary that needs no library as a container image, so that the test
// cluster needs neither a base image nor a registry.
package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"debug/elf"
	"flag"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func main() {
	push := flag.Bool("push", false, "push the image and print its digest, in place of a tarball on standard output")
	flag.Parse()
	if flag.NArg() != 2 {
		log.Fatal("usage: image [-push] BINARY NAME:TAG")
	}
	if err := run(flag.Arg(0), flag.Arg(1), *push); err != nil {
		log.Fatal(err)
	}
}

func run(binary, reference string, push bool) error {
	tag, err := name.NewTag(reference)
	if err != nil {
		return err
	}
	image, err := wrap(binary)
	if err != nil {
		return err
	}
	if !push {
		return tarball.Write(tag, image, os.Stdout)
	}
	if err := remote.Write(tag, image, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return err
	}
	digest, err := image.Digest()
	if err != nil {
		return err
	}
	_, err = fmt.Println(tag.Digest(digest.String()))
	return err
}

// withLoader maps the image's files to this machine's. conda-forge's Go programs need no library, but name a loader.
func withLoader(binary string) (map[string]string, error) {
	program, err := elf.Open(binary)
	if err != nil {
		return nil, fmt.Errorf("%s is no Linux program: %w", binary, err)
	}
	defer program.Close()
	sources := map[string]string{"app": binary}
	for _, segment := range program.Progs {
		if segment.Type == elf.PT_INTERP {
			text, err := io.ReadAll(segment.Open())
			if err != nil {
				return nil, err
			}
			loader := strings.TrimRight(string(text), "\x00")
			sources[strings.TrimPrefix(loader, "/")] = loader
		}
	}
	return sources, nil
}

func wrap(binary string) (v1.Image, error) {
	sources, err := withLoader(binary)
	if err != nil {
		return nil, err
	}
	var files bytes.Buffer
	archive := tar.NewWriter(&files)
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		content, err := os.ReadFile(sources[name])
		if err != nil {
			return nil, err
		}
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}); err != nil {
			return nil, err
		}
		if _, err := archive.Write(content); err != nil {
			return nil, err
		}
	}
	if err := archive.Close(); err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(files.Bytes())), nil
	}, tarball.WithCompressionLevel(gzip.NoCompression))
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS:           "linux",
		Architecture: runtime.GOARCH,
		RootFS:       v1.RootFS{Type: "layers"},
		Config:       v1.Config{Entrypoint: []string{"/app"}, User: "65532"},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}
