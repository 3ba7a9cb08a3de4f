package reloop.oracle.quarkus;

import org.jboss.resteasy.reactive.server.ServerRequestFilter;

public class FilterNonBlockingLast {
    @Filters.Bound
    @ServerRequestFilter(nonBlocking = true, priority = 3)
    public void filter() {}
}
