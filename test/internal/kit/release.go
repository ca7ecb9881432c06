package kit

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Command runs a program, and returns all that it has printed.
func Command(program string, args ...string) (string, error) {
	output, err := exec.Command(program, args...).CombinedOutput()
	return string(output), err
}

// Release writes a release's manifests, component and chart into a folder. Image maps each program's name to its image.
func Release(t T, folder, version string, image func(program string) string) string {
	t.Helper()
	args := []string{folder, version}
	for _, program := range []string{"autoscaler", "fiber-gateway", "grant-sidecar", "lampyr-autoscaler"} {
		args = append(args, program+"="+image(program))
	}
	if output, err := Command(filepath.Join(Root(), "hack", "manifests.sh"), args...); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return folder
}

// Kustomize builds Knative's manifests with some components of the release in the folder.
func Kustomize(t T, folder, knative string, components ...string) string {
	t.Helper()
	for name, text := range map[string]string{
		"knative.yaml":       knative,
		"kustomization.yaml": "resources: [knative.yaml]\ncomponents: [" + strings.Join(components, ", ") + "]\n",
	} {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600); err != nil {
			t.Fatalf("%v", err)
		}
	}
	return Must(TryKubectl("", "kustomize", folder))
}
