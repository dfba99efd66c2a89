package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"millrace/internal/tlsfiles"
	"millrace/restapi/client"
	"millrace/worker/api"
)

// completionTimeout bounds the request that completes a word in a shell.
const completionTimeout = 2 * time.Second

// invocation is what one run of a client command works with: a worker's API, and somewhere to print.
type invocation struct {
	worker *client.Client
	output
}

// runFunc is the body of a client command.
type runFunc func(ctx context.Context, c *invocation, args []string) error

// clientCommand gives a command the flags that all client commands take, and makes run its body.
func clientCommand(cmd *cobra.Command, run runFunc) *cobra.Command {
	cmd.Flags().String("url", "http://127.0.0.1:8083", "any worker's address")
	cmd.Flags().String("token", "", "a login's token, or NAME:PASSWORD; better given as MILLRACE_TOKEN")
	cmd.Flags().String("ca", "", "PEM file of the certificates to trust for an https --url")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	allowVariables(cmd, "url", "token", "ca", "json")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		worker, err := newClient(cmd)
		if err != nil {
			return err
		}
		defer worker.Close()
		o := output{out: cmd.OutOrStdout(), notes: &lockedWriter{to: cmd.ErrOrStderr()}, json: *asJSON}
		return run(cmd.Context(), &invocation{worker: worker, output: o}, args)
	}
	return cmd
}

// connectorCommand is clientCommand for a command whose first argument is a connector's name.
func connectorCommand(cmd *cobra.Command, run runFunc) *cobra.Command {
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		takesSeveral := strings.Contains(cmd.Use, "NAME...")
		if len(args) > 0 && !takesSeveral {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, (*client.Client).ConnectorNames), cobra.ShellCompDirectiveNoFileComp
	}
	return clientCommand(cmd, run)
}

// complete makes a request for a shell's completion. It drops any error, since a shell cannot show one.
func complete[T any](cmd *cobra.Command, request func(*client.Client, context.Context) (T, error)) (reply T) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	_ = readVariables(cmd.Flags())
	if worker, err := newClient(cmd); err == nil {
		defer worker.Close()
		reply, _ = request(worker, ctx)
	}
	return reply
}

// newClient returns the client that a command's flags describe.
func newClient(cmd *cobra.Command) (*client.Client, error) {
	flag := func(name string) string { return strings.TrimSpace(cmd.Flag(name).Value.String()) }
	caFile := flag("ca")
	address, err := parseURL(flag("url"), caFile != "")
	if err != nil {
		return nil, err
	}
	options := client.Options{Token: flag("token"), Explain: explain}
	if password, has := address.User.Password(); has && options.Token == "" {
		options.Token = address.User.Username() + ":" + password
	}
	address.User = nil // Errors quote the URL.
	options.URL = strings.TrimRight(address.String(), "/")
	if caFile != "" {
		if options.RootCAs, err = readAuthorities(caFile); err != nil {
			return nil, fmt.Errorf("--ca: %w", err)
		}
	}
	return client.New(options), nil
}

// parseURL reads --url, which may lack its scheme.
func parseURL(text string, defaultToTLS bool) (*url.URL, error) {
	if !strings.Contains(text, "://") {
		scheme := "http://"
		if defaultToTLS {
			scheme = "https://"
		}
		text = scheme + text
	}
	address, err := url.Parse(text)
	isHTTP := err == nil && (address.Scheme == "http" || address.Scheme == "https")
	if !isHTTP || address.Host == "" || address.RawQuery != "" {
		return nil, exitf(exitUsage, "--url is not an address such as http://127.0.0.1:8083")
	}
	return address, nil
}

func readAuthorities(path string) (*x509.CertPool, error) {
	pem, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return tlsfiles.ParseAuthorities(pem)
}

// explain gives a request's error its exit code, and adds what the user should do next.
func explain(err error) error {
	if noAnswer, ok := errors.AsType[*client.NoAnswerError](err); ok {
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
			return fmt.Errorf("%w; give its authority with --ca, and a name that it carries in --url", noAnswer.Err)
		}
		return exitf(exitUnavailable, "%w; start `millrace worker`, or name one with --url", err)
	}
	switch {
	case isError[*client.NotWorkerError](err):
		return exitf(exitUnavailable, "%w; check --url, and http or https", err)
	case isError[*client.BadBodyError](err):
		return exitf(exitUnavailable, "%w; check --url", err)
	case isError[*client.InterruptedError](err):
		return exitf(exitUnavailable, "%w; run it again", err)
	case client.HasStatus(err, http.StatusUnauthorized):
		return api.NewHTTPError(http.StatusUnauthorized,
			"the worker wants a valid login; give its token in MILLRACE_TOKEN or --token")
	case client.HasStatus(err, http.StatusServiceUnavailable):
		return exitError{code: exitUnavailable, error: err}
	}
	return err
}

func isError[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
