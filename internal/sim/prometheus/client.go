package prometheus

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/config"
	"github.com/prometheus/common/model"
)

const (
	// Prometheus refuses a query for more than 11,000 points.
	pointsPerQuery = 10_000
	queryTimeout   = 2 * time.Minute
)

// Server says how to reach a Prometheus, or a store with its API. All but the URL is optional.
type Server struct {
	URL, TokenFile, CAFile string
	// ConfigFile holds Prometheus' own http_config. The other fields overrule it.
	ConfigFile string
	// Headers are such as the X-Scope-OrgID that names a tenant.
	Headers map[string]string
}

type client struct {
	api      promv1.API
	from, to time.Time
}

func (s Server) connect() (promv1.API, error) {
	address, err := url.Parse(s.URL)
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil, errors.New("--prometheus must be a URL such as http://localhost:9090")
	}
	// Thanos and VictoriaMetrics would otherwise answer without the stores that are down.
	parameters := address.Query()
	parameters.Set("partial_response", "false")
	parameters.Set("deny_partial_response", "1")
	address.RawQuery = parameters.Encode()

	settings := &config.HTTPClientConfig{ProxyConfig: config.ProxyConfig{ProxyFromEnvironment: true}}
	if s.ConfigFile != "" {
		content, err := os.ReadFile(s.ConfigFile)
		if err == nil {
			settings, err = config.LoadHTTPConfig(string(content))
		}
		if err != nil {
			return nil, fmt.Errorf("--http-config: %w", err)
		}
		settings.SetDirectory(filepath.Dir(s.ConfigFile))
	}
	if s.CAFile != "" {
		settings.TLSConfig.CA, settings.TLSConfig.CAFile = "", s.CAFile
	}
	if s.TokenFile != "" {
		settings.Authorization = &config.Authorization{Type: "Bearer", CredentialsFile: s.TokenFile}
	}
	for name, value := range s.Headers {
		if settings.HTTPHeaders == nil {
			settings.HTTPHeaders = &config.Headers{Headers: map[string]config.Header{}}
		}
		settings.HTTPHeaders.Headers[name] = config.Header{Values: []string{value}}
	}
	var client *http.Client
	if err = settings.Validate(); err == nil {
		client, err = config.NewClientFromConfig(*settings, "headroom")
	}
	if err != nil {
		return nil, fmt.Errorf("--ca-file, --token-file, --header or --http-config: %w", err)
	}
	// A redirect would take the credentials to wherever it points.
	client.CheckRedirect = func(next *http.Request, _ []*http.Request) error {
		return fmt.Errorf("it redirects to %s://%s%s, which is not followed: give Prometheus' own URL, and --token-file for a login", next.URL.Scheme, next.URL.Host, next.URL.Path)
	}
	connection, err := api.NewClient(api.Config{Address: address.String(), Client: client})
	return promv1.NewAPI(wholeAnswers{connection}), err
}

// wholeAnswers refuses an answer that a store has marked as partial. Its gaps would count as idle.
type wholeAnswers struct{ api.Client }

func (c wholeAnswers) Do(ctx context.Context, request *http.Request) (*http.Response, []byte, error) {
	response, body, err := c.Client.Do(ctx, request)
	var marks struct {
		IsPartial bool
		Warnings  []string
	}
	_ = json.Unmarshal(body, &marks) // The caller tells what else is wrong with it.
	// Prometheus' remarks on a query begin so.
	if marks.Warnings = slices.DeleteFunc(marks.Warnings, func(w string) bool { return strings.HasPrefix(w, "PromQL ") }); marks.IsPartial || len(marks.Warnings) > 0 {
		err = fmt.Errorf("the answer is partial %.200q: try again when all stores answer, or with a shorter --since", marks.Warnings)
	}
	return response, body, err
}

// values returns the points of a query that has one series, by their time. It leaves out those that are negative, infinite or NaN.
func (c *client) values(ctx context.Context, query string, step time.Duration) (map[model.Time]float64, error) {
	values := map[model.Time]float64{}
	// The steps count back from the end, so that the latest data is in.
	for start := c.to.Add(-(c.to.Sub(c.from) - 1).Truncate(step)); !start.After(c.to); start = start.Add(pointsPerQuery * step) {
		page := promv1.Range{Start: start, End: start.Add(min((pointsPerQuery-1)*step, c.to.Sub(start))), Step: step}
		matrix, err := c.page(ctx, query, page)
		if err != nil {
			return nil, fmt.Errorf("the query %s: %w", query, err)
		}
		for _, series := range matrix {
			for _, point := range series.Values {
				if value := float64(point.Value); value >= 0 && !math.IsInf(value, 0) {
					values[point.Timestamp] = value
				}
			}
		}
	}
	return values, nil
}

func (c *client) page(ctx context.Context, query string, page promv1.Range) (model.Matrix, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	value, _, err := c.api.QueryRange(ctx, query, page)
	refusal, unknownCA := new(promv1.Error), new(tls.CertificateVerificationError)
	switch {
	case errors.As(err, &unknownCA):
		return nil, fmt.Errorf("%w; --ca-file names the authority to trust", err)
	case errors.As(err, &refusal) && (strings.HasSuffix(refusal.Msg, ": 401") || strings.HasSuffix(refusal.Msg, ": 403")):
		return nil, fmt.Errorf("%w; --token-file gives a bearer token that may read metrics, and --header a tenant, as in X-Scope-OrgID=team", err)
	case errors.As(err, &refusal) && (strings.HasSuffix(refusal.Msg, ": 404") || refusal.Type == promv1.ErrBadResponse):
		return nil, fmt.Errorf("%w; is the URL that of Prometheus, without /api/v1 or /graph?", err)
	case errors.As(err, &refusal) && refusal.Type == promv1.ErrBadData && strings.Contains(query, `"`+string(labelsWithDots.service)+`"`):
		return nil, nil // A server that cannot parse a name with dots has none.
	case err != nil:
		return nil, err
	}
	matrix, _ := value.(model.Matrix)
	return matrix, nil
}
