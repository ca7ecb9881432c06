package trace

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// mostTitleLines is how far down the header may be.
const mostTitleLines = 100

func csvReader(text io.Reader, separator rune) *csv.Reader {
	r := csv.NewReader(text)
	r.Comma, r.FieldsPerRecord, r.ReuseRecord, r.TrimLeadingSpace = separator, -1, true, separator != '\t'
	return r
}

type header struct {
	line      int
	separator rune
	names     []string
}

// Vegeta writes no header. Its rows begin with the time in nanoseconds, the status and three more numbers.
var (
	vegetaRow   = regexp.MustCompile(`^\d{19},\d{1,3},\d+,\d+,\d+,`)
	vegetaNames = strings.Fields("timestamp code latency bytes_out bytes_in error body attack seq method url headers")
)

// findHeader returns the first line that has the wanted columns under some separator.
func (t *table) findHeader(text *bufio.Reader) (header, error) {
	if head, _ := text.Peek(100); vegetaRow.Match(head) {
		if found, _ := t.choose(vegetaNames); !found {
			return header{}, t.noHeader(vegetaNames)
		}
		return header{0, ',', vegetaNames}, nil
	}
	var widest []string
	var first string
	for line := 1; line <= mostTitleLines; line++ {
		content, err := readLine(text)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return header{}, atLine(line, err)
		}
		if bytes.HasPrefix(content, []byte("sep=")) {
			continue // It is there for Excel.
		}
		first = cmp.Or(first, strings.TrimSpace(string(content)))
		for _, separator := range ",;\t| " {
			names, _ := csvReader(bytes.NewReader(bytes.TrimPrefix(content, []byte("#"))), separator).Read() // A title need not be CSV.
			if found, err := t.choose(names); err != nil {
				return header{}, atLine(line, err)
			} else if found {
				return header{line, separator, names}, nil
			}
			if len(names) > len(widest) && separator != ' ' {
				widest = names
			}
		}
	}
	if first == "" {
		return header{}, errors.New("the trace is empty")
	} else if widest == nil {
		return header{}, fmt.Errorf("the trace is no table, and no log in a default format of Envoy, Istio, nginx, Traefik, AWS or queue-proxy. It begins with %.200q", first)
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
	var row []string
	// The reader would keep a row of any length. It reads ahead by up to its buffer.
	window := &io.LimitedReader{R: text}
	rows, cell := csvReader(window, h.separator), func(c column) string {
		if c.position < len(row) {
			return row[c.position]
		}
		return ""
	}
	for line := 0; ; {
		window.N = longestLine + 4096
		if row, err = rows.Read(); window.N == 0 {
			return atLine(h.line+line+1, errLongLine)
		} else if bad := new(csv.ParseError); errors.As(err, &bad) {
			return atLine(h.line+bad.StartLine, bad.Err)
		} else if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		line, _ = rows.FieldPos(0)
		filled := len(row)
		for filled > 0 && strings.TrimSpace(row[filled-1]) == "" {
			filled--
		}
		// A comment has a space after its #, unlike a spreadsheet's #N/A. Files that were joined repeat the header.
		if filled == 0 || strings.HasPrefix(row[0]+" ", "# ") || slices.Equal(row, h.names) {
			continue
		}
		if filled > len(h.names) {
			err = fmt.Errorf("it has %d fields, but the header has %d: is a decimal comma not in quotes?", filled, len(h.names))
		} else {
			err = t.add(cell)
		}
		if err != nil {
			return atLine(h.line+line, err)
		}
	}
}
