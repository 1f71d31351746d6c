// Posts its argument to the stand-in on PROVIDER_PORT, with Go's own TLS, and prints the reply.
package main

import (
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
)

func main() {
	config := &tls.Config{ServerName: "api.anthropic.com"}
	client := http.Client{Transport: &http.Transport{TLSClientConfig: config}}
	url := "https://127.0.0.1:" + os.Getenv("PROVIDER_PORT") + "/v1/messages"
	reply, err := client.Post(url, "application/json", strings.NewReader(os.Args[1]))
	if err != nil {
		log.Fatal(err)
	}
	io.Copy(os.Stdout, reply.Body)
}
