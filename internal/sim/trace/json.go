package trace

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// spreadJSON matches the start of an array of objects, or of objects that take several lines each.
var spreadJSON = regexp.MustCompile(`^(\[\s*[{\]]|\{[ \r]*\n)`)

// fields are one row by the names of its columns.
type fields map[string]string

// readJSONValues reads objects that are not one to a line. Each may be as long as a line may.
func (t *table) readJSONValues(text io.Reader, inArray bool) error {
	window := &io.LimitedReader{R: text, N: longestLine}
	decoder := json.NewDecoder(window)
	if inArray {
		_, _ = decoder.Token() // It is the bracket that spreadJSON has found.
	}
	for number := 1; decoder.More(); number++ {
		var object json.RawMessage
		window.N = longestLine
		err := decoder.Decode(&object)
		if err == nil {
			err = t.addObject(object)
		} else if window.N <= 0 {
			err = errLongLine
		}
		if err != nil {
			return fmt.Errorf("object %d: %w", number, err)
		}
		window.N = longestLine
	}
	if inArray {
		if _, err := decoder.Token(); err != nil {
			return fmt.Errorf("the array is not closed: %w", err)
		}
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("more follows the JSON: give one array, or one object a line")
	}
	return nil
}

func (t *table) addObject(content []byte) error {
	row := fields{}
	if err := row.flatten(content, ""); err != nil {
		return fmt.Errorf("it is not one JSON object: %w", err)
	}
	if found, err := t.addFields(row); found || err != nil || t.isLog {
		return err
	}
	return t.noHeader(slices.Sorted(maps.Keys(row)))
}

// addFields reports whether the row has the wanted columns, or is not wanted. It looks for them anew only if it lacks the last row's.
func (t *table) addFields(row fields) (bool, error) {
	cell := func(c column) string { return row[c.name] }
	if t.columns == nil || !t.columns.allIn(row) || t.options.GroupBy != "" && !t.columns.service.found() {
		names := slices.Sorted(maps.Keys(row))
		if found, err := t.choose(names); err != nil || t.isLog && !found {
			return false, err
		} else if !found {
			if len(names) > len(t.names) && t.columns == nil {
				t.names = names
			}
			return !t.matches(t.filter(newFinder(names)), cell), nil
		}
	}
	return true, t.add(cell)
}

// flatten adds an object's fields, and names a nested one as in httpRequest.latency. Each level is parsed anew, so the depth is limited.
func (f fields) flatten(object []byte, prefix string) error {
	const deepest = 4
	var members map[string]json.RawMessage
	if err := json.Unmarshal(object, &members); err != nil {
		return err
	}
	for name, raw := range members {
		text := string(raw)
		if raw[0] == '{' && strings.Count(prefix, ".") < deepest {
			_ = f.flatten(raw, prefix+name+".") // Unmarshal has checked it.
			continue
		} else if raw[0] == '"' {
			_ = json.Unmarshal(raw, &text)
		}
		f[strings.TrimSpace(prefix+name)] = text
	}
	return nil
}
