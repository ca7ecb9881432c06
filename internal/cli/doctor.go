package cli

import (
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/headroom/headroom/internal/cli/doctor"
)

func newDoctor(connector connector) *cobra.Command {
	var namespace, output string
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check an install of Headroom, and name each fix",
		Long: `Check the versions, the autoscaler's image and rights, the settings in config-autoscaler and on Namespaces,
the CRD, the grant sidecar, the activators, the pace of rollouts, the way in for explain and the metrics.

This changes nothing. It exits with 1 if it finds a problem or cannot make a check, and with 0 if it has only advice.`,
		Args: cobra.NoArgs,
	}
	connect := connector(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		if err := checkOutput(output); err != nil {
			return err
		}
		// The name goes into the commands that fix things.
		if validation.IsDNS1123Label(namespace) != nil {
			return fmt.Errorf("--system-namespace must be a namespace's name, not %q", namespace)
		}
		c, err := connect()
		if err != nil {
			return err
		}
		report, err := doctor.Doctor{Clients: c.Clients, SystemNamespace: namespace}.Examine(command.Context())
		if err != nil {
			return err
		}
		if err := printAs(output, command.OutOrStdout(), report); err != nil {
			return err
		}
		if problems, unchecked := report.Count(doctor.Problem), report.Count(doctor.Unchecked); problems+unchecked > 0 {
			return fmt.Errorf("problems found: %d; checks not made: %d", problems, unchecked)
		}
		return nil
	}
	command.Flags().StringVarP(&output, "output", "o", "text", "the `FORMAT`: text or json")
	command.Flags().StringVar(&namespace, "system-namespace", "knative-serving", "the `NAMESPACE` of Knative Serving")
	return command
}
