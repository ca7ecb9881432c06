package trace

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

// mostTitleLines is how far down the header may be.
const mostTitleLines = 100

var errLongLine = errors.New("it is longer than the limit of 1 MiB")

func atLine(line int, err error) error {
	if errors.Is(err, ErrTooLarge) {
		return err
	}
	return fmt.Errorf("line %d: %w", line, err)
}

// readLine returns io.EOF only with no line.
func readLine(text *bufio.Reader) ([]byte, error) {
	line, err := text.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		return nil, errLongLine
	} else if len(line) > 0 {
		return line, nil
	}
	return nil, err
}

func csvReader(text io.Reader, separator rune) *csv.Reader {
	r := csv.NewReader(text)
	r.Comma, r.FieldsPerRecord, r.ReuseRecord, r.TrimLeadingSpace = separator, -1, true, separator != '\t'
	return r
}

type header struct {
	line      int
	separator rune
	names     []string
	positions []int
}

// findHeader returns the first line that has the wanted columns under some separator.
func (t *table) findHeader(text *bufio.Reader) (header, error) {
	var widest []string
	for line := 1; line <= mostTitleLines; line++ {
		content, err := readLine(text)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return header{}, atLine(line, err)
		} else if bytes.ContainsRune(bytes.TrimSpace(content), '\r') {
			return header{}, errors.New("the lines end in a bare carriage return: save the file with LF or CRLF")
		}
		for _, separator := range ",;\t| " {
			names, _ := csvReader(bytes.NewReader(bytes.TrimPrefix(content, []byte("#"))), separator).Read() // A title need not be CSV.
			if positions, err := t.choose(names); err != nil {
				return header{}, atLine(line, err)
			} else if positions != nil {
				return header{line, separator, names, positions}, nil
			}
			if len(names) > len(widest) && separator != ' ' {
				widest = names
			}
		}
	}
	if widest == nil {
		return header{}, errors.New("the trace is empty")
	}
	return header{}, t.noHeader(widest)
}

func (t *table) readCSV(text *bufio.Reader) error {
	h, err := t.findHeader(text)
	if err != nil {
		return err
	}
	// Spreadsheets separate with semicolons where the comma is the decimal mark.
	t.numbers.commaIsUsual = h.separator == ';'
	rows, values := csvReader(text, h.separator), make([]string, len(h.positions))
	for {
		row, err := rows.Read()
		if bad := new(csv.ParseError); errors.As(err, &bad) {
			return atLine(h.line+bad.StartLine, bad.Err)
		} else if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		filled := len(row)
		for filled > 0 && strings.TrimSpace(row[filled-1]) == "" {
			filled--
		}
		// A comment has a space after its #, unlike a spreadsheet's #N/A. Files that were joined repeat the header.
		if filled == 0 || strings.HasPrefix(row[0]+" ", "# ") || slices.Equal(row, h.names) {
			continue
		}
		for i, position := range h.positions {
			if values[i] = ""; position < len(row) {
				values[i] = row[position]
			}
		}
		if filled > len(h.names) {
			err = fmt.Errorf("it has %d fields, but the header has %d: is a decimal comma not in quotes?", filled, len(h.names))
		} else {
			err = t.add(values)
		}
		if err != nil {
			line, _ := rows.FieldPos(0)
			return atLine(h.line+line, err)
		}
	}
}

func (t *table) readJSONLines(text *bufio.Reader) error {
	for line := 1; ; line++ {
		content, err := readLine(text)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil && len(bytes.TrimSpace(content)) > 0 {
			err = t.addObject(content)
		}
		if err != nil {
			return atLine(line, err)
		}
	}
}

func (t *table) addObject(content []byte) error {
	fields := map[string]string{}
	if err := flatten(content, "", fields); err != nil {
		return fmt.Errorf("it is not one JSON object: %w", err)
	}
	if t.columns == nil || slices.ContainsFunc(t.columns, func(name string) bool { _, has := fields[name]; return !has }) {
		names := slices.Sorted(maps.Keys(fields))
		if positions, err := t.choose(names); err != nil {
			return err
		} else if positions == nil {
			return t.noHeader(names)
		}
	}
	values := make([]string, len(t.columns))
	for i, name := range t.columns {
		values[i] = fields[name]
	}
	return t.add(values)
}

// flatten names a nested field as in httpRequest.latency, to a depth that keeps its cost linear.
func flatten(object []byte, prefix string, into map[string]string) error {
	const deepest = 4
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(object, &fields); err != nil {
		return err
	}
	for name, raw := range fields {
		text := string(raw)
		if raw[0] == '{' && strings.Count(prefix, ".") < deepest {
			_ = flatten(raw, prefix+name+".", into) // Unmarshal has checked it.
			continue
		} else if raw[0] == '"' {
			_ = json.Unmarshal(raw, &text)
		}
		into[strings.TrimSpace(prefix+name)] = text
	}
	return nil
}
