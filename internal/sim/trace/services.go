package trace

import (
	"fmt"
	"strings"
)

// unnamed is the Service of the rows that name none. Their requests take GPUs too.
const unnamed = "(none)"

// ErrTooManyServices is the error for a pool beyond the limit.
var ErrTooManyServices = fmt.Errorf("there are more Services than the limit of %d", MostServices)

// assign notes the Service of the row that is about to be added.
func (t *table) assign(cell func(column) string) error {
	if t.options.GroupBy == "" {
		return nil
	}
	c, name := t.columns, unnamed
	if value := strings.TrimSpace(cell(c.service)); c.service.found() && !absent(value) {
		if name = value; c.service == c.host {
			name = strings.ToLower(withoutPort(value))
		}
	}
	if t.services == nil {
		t.services = map[string][]int32{}
	}
	if t.services[name] = append(t.services[name], int32(len(t.rows))); len(t.services) > MostServices {
		return fmt.Errorf("%w: does --group-by %.40q name the Service? --where picks some", ErrTooManyServices, t.options.GroupBy)
	}
	return nil
}

// byService copies each Service's rows. It returns nil if Services are not told apart.
func byService[Row any](services map[string][]int32, rows []Row) map[string][]Row {
	if services == nil {
		return nil
	}
	divided := map[string][]Row{}
	for name, numbers := range services {
		own := make([]Row, len(numbers))
		for i, number := range numbers {
			own[i] = rows[number]
		}
		divided[name] = own
	}
	return divided
}
