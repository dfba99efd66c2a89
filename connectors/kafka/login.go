package kafka

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	"github.com/aws/aws-msk-iam-sasl-signer-go/signer"
	"github.com/xdg-go/scram"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"millrace/connectors/fault"
)

// The SASL mechanisms, by the names that Kafka's own clients use.
const (
	Plain       = sarama.SASLTypePlaintext
	ScramSHA256 = sarama.SASLTypeSCRAMSHA256
	ScramSHA512 = sarama.SASLTypeSCRAMSHA512
	OAuthBearer = sarama.SASLTypeOAuth
	MSKIAM      = "AWS_MSK_IAM"
)

// tokenTimeout is below AttemptTimeout, so that the error names an issuer that does not respond, and not the broker.
const tokenTimeout = 8 * time.Second

// SASL says how to log in. If Mechanism is empty, the client does not log in.
type SASL struct {
	Mechanism string
	// User and Password are for Plain and SCRAM.
	User, Password string

	// These are for OAuthBearer.
	TokenURL, ClientID, ClientSecret string
	Scopes                           []string
	Extensions                       map[string]string

	// Region is for MSKIAM.
	Region string
}

// settingsToCheck names what to check when a broker refuses the login.
func (s SASL) settingsToCheck() string {
	switch s.Mechanism {
	case MSKIAM:
		return "kafka.sasl.aws.region and the IAM policy of the worker's AWS identity"
	case OAuthBearer:
		return "that the broker trusts the token's issuer and audience, and the kafka.sasl.oauth keys"
	default:
		return "kafka.sasl.user and kafka.sasl.password"
	}
}

func (c *Client) configureLogin(config *sarama.Config, conn *conn) {
	login := c.options.SASL
	sasl := &config.Net.SASL
	sasl.Enable = login.Mechanism != ""
	sasl.Mechanism = sarama.SASLMechanism(login.Mechanism)
	sasl.User = login.User
	sasl.Password = login.Password
	switch login.Mechanism {
	case ScramSHA256:
		sasl.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &scramClient{hash: scram.SHA256} }
	case ScramSHA512:
		sasl.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &scramClient{hash: scram.SHA512} }
	case OAuthBearer:
		sasl.TokenProvider = tokenProvider{conn: conn, login: login, get: c.tokens.get}
	case MSKIAM:
		sasl.Mechanism = sarama.SASLTypeOAuth
		sasl.TokenProvider = tokenProvider{conn: conn, login: login, get: signForMSK}
	}
}

type scramClient struct {
	hash scram.HashGeneratorFcn
	*scram.ClientConversation
}

func (s *scramClient) Begin(user, password, authzID string) error {
	// Kafka hashes the password as it was typed, without SASLprep.
	client, err := s.hash.NewClientUnprepped(user, password, authzID)
	if err == nil {
		s.ClientConversation = client.NewConversation()
	}
	return err
}

type tokenProvider struct {
	conn  *conn
	login SASL
	get   func(context.Context, SASL) (string, error)
}

func (p tokenProvider) Token() (*sarama.AccessToken, error) {
	ctx, cancel := context.WithTimeout(p.conn.ctx, tokenTimeout)
	defer cancel()
	token, err := p.get(ctx, p.login)
	return &sarama.AccessToken{Token: token, Extensions: p.login.Extensions}, err
}

// tokenCache shares an OAuth token between the connections of a client.
type tokenCache struct{ latest atomic.Pointer[cachedToken] }

type cachedToken struct {
	value   string
	renewAt time.Time
}

func (t *tokenCache) get(ctx context.Context, login SASL) (string, error) {
	if cached := t.latest.Load(); cached != nil && time.Now().Before(cached.renewAt) {
		return cached.value, nil
	}
	config := clientcredentials.Config{
		ClientID:     login.ClientID,
		ClientSecret: login.ClientSecret,
		TokenURL:     login.TokenURL,
		Scopes:       login.Scopes,
	}
	token, err := config.Token(ctx)
	if err != nil {
		return "", tokenError(err)
	}
	// A broker ends a session when its token expires, so new connections use a token only for half of its lifetime.
	t.latest.Store(&cachedToken{value: token.AccessToken, renewAt: time.Now().Add(time.Until(token.Expiry) / 2)})
	return token.AccessToken, nil
}

// tokenError classifies a failure to get a token. It leaves out the issuer's response, which may quote the secret.
func tokenError(err error) error {
	refused, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return &fault.Error{Kind: fault.Transient, Err: fmt.Errorf("no token from kafka.sasl.oauth.url: %w", err)}
	}
	status := refused.Response.StatusCode
	if status >= http.StatusInternalServerError || status == http.StatusTooManyRequests {
		err := fmt.Errorf("kafka.sasl.oauth.url answered with status %d", status)
		return &fault.Error{Kind: fault.Transient, Err: err}
	}
	return fault.Setupf("kafka.sasl.oauth.url refused to give a token, with status %d. "+
		"Check it, kafka.sasl.oauth.client.id, kafka.sasl.oauth.client.secret and kafka.sasl.oauth.scopes", status)
}

func signForMSK(ctx context.Context, login SASL) (string, error) {
	token, _, err := signer.GenerateAuthToken(ctx, login.Region)
	if err != nil {
		return "", fault.Setupf("no AWS credentials for MSK: %w. "+
			"Give the worker an IAM role, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", err)
	}
	return token, nil
}
