package main

import (
	"encoding/csv"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/headroom/headroom/test/internal/synthetic"
)

const (
	day         = 24 * time.Hour
	daysStartup = 2 * time.Minute
)

var errOtherColumns = errors.New("its columns are not second and requests")

// days returns a row for each file of counts in a folder, and for the synthetic loads of days.
func days(folder string, firstDay int, seed uint64) (rows []row) {
	files, _ := filepath.Glob(filepath.Join(folder, "*.csv"))
	if len(files) == 0 {
		log.Fatalf("%s has no CSV files", folder)
	}
	for _, file := range files {
		switch load, err := readDays(file, firstDay, seed); {
		case errors.Is(err, errOtherColumns):
			log.Printf("%s is left out: %v", file, err)
		case err != nil:
			log.Fatalf("%s: %v", file, err)
		default:
			rows = append(rows, row{load, daysStartup})
		}
	}
	for _, load := range synthetic.AllDays(seed) {
		rows = append(rows, row{load, daysStartup})
	}
	return rows
}

// readDays draws arrivals in the shape of five days of counts.
func readDays(file string, firstDay int, seed uint64) (synthetic.Load, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return synthetic.Load{}, err
	}
	rows, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
	if err != nil {
		return synthetic.Load{}, err
	}
	if len(rows) < 3 || !slices.Equal(rows[0], []string{"second", "requests"}) {
		return synthetic.Load{}, errOtherColumns
	}
	step, err := strconv.Atoi(rows[2][0])
	if err != nil || step <= 0 {
		return synthetic.Load{}, fmt.Errorf("its second row begins at %q, which is no step", rows[2][0])
	}
	from, steps := 1+firstDay*int(day.Seconds())/step, 5*int(day.Seconds())/step
	if firstDay < 0 || len(rows) < from+steps {
		return synthetic.Load{}, fmt.Errorf("it lacks five days from day %d on", firstDay)
	}
	counts := make([]float64, steps)
	for i := range counts {
		if counts[i], err = strconv.ParseFloat(rows[from+i][1], 64); err != nil {
			return synthetic.Load{}, err
		}
	}
	return synthetic.Days(strings.TrimSuffix(filepath.Base(file), ".csv"), seed, func(at float64) float64 { return counts[int(at)/step] }), nil
}
