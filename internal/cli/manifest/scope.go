package manifest

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// overlayFolders hold one folder for each cluster.
var overlayFolders = []string{"overlays", "envs", "environments", "clusters"}

func folders(file string) []string {
	return strings.Split(filepath.Dir(file), string(filepath.Separator))
}

// overlayOf returns the folders down to the overlay that a file is in, or nil.
func overlayOf(file string) []string {
	path := folders(file)
	for i := len(path) - 2; i >= 0; i-- {
		if slices.Contains(overlayFolders, path[i]) {
			return path[:i+2]
		}
	}
	return nil
}

// nearness is how many folders two files share, or -1 if the other is in an overlay that the file is not in.
func nearness(file, other string) (shared int) {
	a, b := folders(file), folders(other)
	for shared < min(len(a), len(b)) && a[shared] == b[shared] {
		shared++
	}
	if shared < len(overlayOf(other)) {
		return -1
	}
	if shared == len(b) {
		return 2*shared + 1 // One in a folder above is nearer than one in a folder beside.
	}
	return 2 * shared
}

// inForce returns the values that some objects of one name give a file, or nil if the manifests do not tell. The nearest
// has its way, and an overlay's lie on top of its base's. Of several in one folder the last wins, as when they are applied.
func inForce(file string, objects []*object) map[string]string {
	var merged map[string]string
	for _, inOverlay := range []bool{false, true} {
		byFolder, nearest := map[string]*object{}, 0
		for _, o := range objects {
			if near := nearness(file, o.file); near >= nearest && (overlayOf(o.file) != nil) == inOverlay {
				if near > nearest {
					byFolder, nearest = map[string]*object{}, near
				}
				byFolder[filepath.Dir(o.file)] = o
			}
		}
		var texts map[string]string
		for _, o := range byFolder {
			if texts != nil && !maps.Equal(texts, o.values.texts()) {
				return nil
			}
			texts = o.values.texts()
		}
		if merged == nil {
			merged = texts
		} else {
			maps.Copy(merged, texts)
		}
	}
	return merged
}

// patched returns the annotations that patches of Kustomize leave. In a patch, null removes a key.
func patched(base values, patches ...values) values {
	merged := values{}
	maps.Copy(merged, base)
	for _, patch := range patches {
		for key, node := range patch {
			if merged[key] = node; resolve(node).Tag == "!!null" {
				delete(merged, key)
			}
		}
	}
	return merged
}
