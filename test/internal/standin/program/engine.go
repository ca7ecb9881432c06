package program

import (
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
)

// The metrics' names, labels and layout are those of vLLM's documentation, at https://docs.vllm.ai/en/stable/usage/metrics/.
const labels = `engine="0",model_name="unsloth/Llama-3.2-1B-Instruct"`

// WriteGauges writes an engine's gauges. Cache is the part of its cache that is in use.
func WriteGauges(w io.Writer, running, waiting int, cache float64) {
	gauge := func(name, help string, value float64) {
		fmt.Fprintf(w, "# HELP %s %s\n# TYPE %[1]s gauge\n%[1]s{%[3]s} %[4]g\n", name, help, labels, value)
	}
	gauge("vllm:num_requests_running", "Number of requests currently running.", float64(running))
	gauge("vllm:num_requests_waiting", "Number of requests currently waiting.", float64(waiting))
	gauge("vllm:kv_cache_usage_perc", "Fraction of used KV cache blocks (0-1).", cache)
}

// WriteHistograms writes the bulk of an engine's answer, about 60 kB.
func WriteHistograms(w io.Writer) {
	for _, name := range []string{
		"iteration_tokens_total", "time_to_first_token_seconds", "inter_token_latency_seconds", "e2e_request_latency_seconds",
		"request_queue_time_seconds", "request_inference_time_seconds", "request_prefill_time_seconds", "request_decode_time_seconds",
		"request_prompt_tokens", "request_generation_tokens", "request_max_num_generation_tokens", "request_params_max_tokens", "request_params_n",
	} {
		fmt.Fprintf(w, "# TYPE vllm:%s histogram\nvllm:%[1]s_sum{%s} 0.0\n", name, labels)
		for bucket := range 40 {
			fmt.Fprintf(w, "vllm:%s_bucket{le=\"%d.0\",%s} 3.0\n", name, 1<<bucket, labels)
		}
	}
}

// Engine runs so many requests at once, lets the rest wait, and tells of both at /metrics.
func Engine(slots int, serve http.Handler) http.Handler {
	running, mux := make(chan struct{}, slots), http.NewServeMux()
	var waiting atomic.Int64
	mux.HandleFunc("/metrics", func(w http.ResponseWriter, _ *http.Request) {
		WriteHistograms(w)
		WriteGauges(w, len(running), int(waiting.Load()), float64(len(running))/float64(slots))
	})
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		waiting.Add(1)
		running <- struct{}{}
		waiting.Add(-1)
		serve.ServeHTTP(w, r)
		<-running
	})
	return mux
}
