package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"millrace/connectors"
	"millrace/restapi/access"
)

func newLoginCommand() *cobra.Command {
	var login access.Login
	var roles []string
	var ownPassword bool
	cmd := &cobra.Command{
		Use:   "new-login NAME --role ROLE",
		Short: "Make an entry for a worker's --auth-file",
		Long:  "Print an entry for a worker's --auth-file on stdout, and its new token on stderr.",
		Example: "  millrace new-login ops --role admin >> logins.yaml\n" +
			"  millrace new-login shop --role ingest --connectors clicks >> logins.yaml",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			login.Name = args[0]
			for _, role := range roles {
				login.Roles = append(login.Roles, access.Role(strings.TrimSpace(role)))
			}
			for _, limit := range [][]string{login.Connectors, login.Pipes} {
				if limit != nil && len(limit) == 0 {
					return exitf(exitUsage, "--connectors or --pipes names nothing; leave it out for no limit")
				}
			}
			return printLogin(cmd, login, ownPassword)
		},
	}
	cmd.Flags().StringSliceVar(&roles, "role", nil, "admin, read, ingest or query; several with commas between")
	cmd.Flags().StringSliceVar(&login.Connectors, "connectors", nil, "the only connectors that ingest may send to")
	cmd.Flags().StringSliceVar(&login.Pipes, "pipes", nil, "the only pipes that query may call")
	cmd.Flags().BoolVar(&ownPassword, "password-stdin", false,
		"read a password for Basic from stdin, in place of a new token")
	return cmd
}

func hashPasswordFrom(in io.Reader) (string, error) {
	password, err := io.ReadAll(in)
	if err != nil {
		return "", err
	}
	if err := connectors.CheckText(password); err != nil {
		return "", err
	}
	return access.HashPassword(strings.TrimRight(string(password), "\r\n"))
}

func printLogin(cmd *cobra.Command, login access.Login, ownPassword bool) error {
	var token string
	if ownPassword {
		hash, err := hashPasswordFrom(cmd.InOrStdin())
		if err != nil {
			return err
		}
		login.Hash = hash
	} else {
		token, login.Hash = access.NewToken()
	}
	entry, err := login.Entry()
	if err != nil {
		return exitError{code: exitUsage, error: err}
	}
	if token != "" {
		fmt.Fprintf(cmd.ErrOrStderr(), "The token of %s, which is not shown again: %s\n", login.Name, token)
	}
	_, err = cmd.OutOrStdout().Write(entry)
	return err
}
