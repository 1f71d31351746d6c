// An agent that reads its CA file once, and calls a URL on a new connection for each line.
package main

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
)

func main() {
	client := http.Client{Transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true,
	}}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		if response, err := client.Get(lines.Text()); err != nil {
			fmt.Println("failed")
		} else {
			response.Body.Close()
			fmt.Println(response.StatusCode)
		}
	}
}
