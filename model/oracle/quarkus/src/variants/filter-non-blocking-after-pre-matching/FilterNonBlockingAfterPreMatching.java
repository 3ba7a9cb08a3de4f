package reloop.oracle.quarkus;

import org.jboss.resteasy.reactive.server.ServerRequestFilter;

public class FilterNonBlockingAfterPreMatching {
    @ServerRequestFilter(nonBlocking = true, priority = 0)
    public void filter() {}
}
