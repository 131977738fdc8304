package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// clientFlag makes this program a client. Each client is a process of its own,
// as each kubectl command is, because client-go would otherwise share one token
// among them and the plugin's cache would never be asked.
const clientFlag = "-client"

// A response is the outcome of one request by a client.
type response struct {
	Username string
	Took     time.Duration
}

// runClient asks the cluster who it is, once for each line that it reads.
func runClient(contextName string, in io.Reader, out io.Writer) error {
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(
		clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{CurrentContext: contextName},
	).ClientConfig()
	if err != nil {
		return err
	}
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	lines := bufio.NewScanner(in)
	for lines.Scan() {
		start := time.Now()
		username, err := whoAmI(client, config.Host)
		if err != nil {
			return err
		}
		if err := json.NewEncoder(out).Encode(response{username, time.Since(start)}); err != nil {
			return err
		}
	}
	return lines.Err()
}

// whoAmI makes the request that `kubectl auth whoami` makes.
func whoAmI(client *http.Client, server string) (string, error) {
	resp, err := client.Post(server+"/apis/authentication.k8s.io/v1/selfsubjectreviews", "application/json",
		strings.NewReader(`{"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}`))
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusCreated {
		return "", errors.New("the cluster answered " + resp.Status)
	}
	var review struct {
		Status struct{ UserInfo struct{ Username string } }
	}
	err = json.NewDecoder(resp.Body).Decode(&review)
	return review.Status.UserInfo.Username, err
}

// A client is a child process that runs runClient.
type client struct {
	cmd       *exec.Cmd
	stdin     io.WriteCloser
	responses *json.Decoder
}

func startClient(ctx context.Context, contextName string, env []string) (*client, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, self, clientFlag, contextName)
	cmd.Env, cmd.Stderr = env, os.Stderr
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return &client{cmd, stdin, json.NewDecoder(stdout)}, cmd.Start()
}

func (c *client) ask() (response, error) {
	var a response
	if _, err := fmt.Fprintln(c.stdin); err != nil || c.responses.Decode(&a) != nil {
		return a, errors.New("the client stopped without a response")
	}
	return a, nil
}

func (c *client) stop() {
	_ = c.stdin.Close()
	_ = c.cmd.Wait()
}
