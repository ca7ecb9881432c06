package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"
)

const (
	// largestFile is far above any manifest: the API server takes no object of more than 3 MiB.
	largestFile = 32 << 20
	// mostValues bounds the memory, since the parser keeps 150 bytes for a key or a value that may take two in the file.
	mostValues = 1_500_000
	// mostKeys is more than fit into the 1 MiB of a ConfigMap.
	mostKeys = 250_000
)

// checkSize counts the marks that can begin a value, without parsing.
func checkSize(content []byte) error {
	if len(content) > largestFile {
		return fmt.Errorf("it is larger than %d MiB", largestFile>>20)
	}
	count := 0
	for i, c := range content {
		if c == ',' || c == '[' || c == '{' || (c == ':' || c == '-' || c == '?') && (i+1 == len(content) || content[i+1] <= ' ') {
			count++
		}
	}
	if count > mostValues {
		return fmt.Errorf("it has more than the limit of %.1f million values: check it in parts", mostValues/1e6)
	}
	return nil
}

// divideLargeMaps rewrites a large map as a merge of small ones. The decoder compares each of a map's keys with every other.
func divideLargeMaps(node *yaml.Node) error {
	const most = 2 * 128
	if node.Kind == yaml.MappingNode && len(node.Content) > 2*mostKeys {
		return fmt.Errorf("line %d: a map has more than the limit of %d keys", max(node.Line, 1), mostKeys)
	}
	for _, child := range node.Content {
		if err := divideLargeMaps(child); err != nil {
			return err
		}
	}
	if node.Kind == yaml.MappingNode && len(node.Content) > most {
		parts := &yaml.Node{Kind: yaml.SequenceNode}
		for part := range slices.Chunk(node.Content, most) {
			parts.Content = append(parts.Content, &yaml.Node{Kind: yaml.MappingNode, Content: part})
		}
		node.Content = []*yaml.Node{{Kind: yaml.ScalarNode, Tag: "!!merge", Value: "<<"}, parts}
	}
	return nil
}

// documents returns a function that gives a file's next document, and io.EOF after the last. The YAML parser refuses
// some valid JSON, such as the escape \/. So JSON is parsed as JSON, and its nodes have no line numbers.
func documents(content []byte) func() (*yaml.Node, error) {
	if json.NewDecoder(bytes.NewReader(content)).Decode(&map[string]json.RawMessage{}) == nil {
		decoder := json.NewDecoder(bytes.NewReader(content))
		return func() (*yaml.Node, error) {
			var value any
			if err := decoder.Decode(&value); err != nil {
				return nil, err
			}
			return nodeOf(value), nil
		}
	}
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	return func() (*yaml.Node, error) {
		var document yaml.Node
		if err := decoder.Decode(&document); err != nil {
			return nil, err
		}
		return document.Content[0], nil
	}
}

func nodeOf(value any) *yaml.Node {
	node := &yaml.Node{}
	switch v := value.(type) {
	case *yaml.Node:
		return v
	case map[string]any:
		node.Kind = yaml.MappingNode
		for _, key := range slices.Sorted(maps.Keys(v)) {
			node.Content = append(node.Content, nodeOf(key), nodeOf(v[key]))
		}
	case []any:
		node.Kind = yaml.SequenceNode
		for _, item := range v {
			node.Content = append(node.Content, nodeOf(item))
		}
	case string:
		node.SetString(v)
	default:
		text, _ := json.Marshal(v) // It came as JSON.
		node.Kind, node.Value = yaml.ScalarNode, string(text)
	}
	return node
}
