package testbed

import (
	"context"
	"fmt"
	"net/http"
)

// HTTP is a client that keeps no connection, because one would fail the first request after a restart.
var HTTP = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: Timeout}

// Answers returns a check that a GET of the URL gives 200.
func Answers(url string) func(context.Context) error {
	return func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return err
		}
		response, err := HTTP.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("%s gives %s", url, response.Status)
		}
		return nil
	}
}
