//! The runtime on real threads and sockets, beside bare hyper and Vert.x. Started by `../run`.

mod calls;
mod empty_tasks;
mod load;
mod process;
mod servers;
mod virtual_threads;

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["serve", "reloop", protocol] => servers::reloop(Protocol::named(protocol)),
        ["serve", "hyper", protocol] => servers::hyper(Protocol::named(protocol)),
        ["http"] => load::plain_text(),
        ["protocols"] => load::protocols(),
        ["connections"] => load::many_connections(),
        ["calls"] => calls::compare(),
        ["virtual"] => virtual_threads::measure(),
        _ => {
            eprintln!("usage: run native [http | protocols | calls | virtual | connections]");
            std::process::exit(2);
        }
    }
}

#[derive(Clone, Copy)]
struct Protocol {
    name: &'static str,
    is_http2: bool,
    has_tls: bool,
}

impl Protocol {
    const PLAIN: Self = Self { name: "HTTP/1.1", is_http2: false, has_tls: false };
    const OTHERS: [Self; 3] = [
        Self { name: "HTTP/1.1 over TLS", is_http2: false, has_tls: true },
        Self { name: "HTTP/2", is_http2: true, has_tls: false },
        Self { name: "HTTP/2 over TLS", is_http2: true, has_tls: true },
    ];

    fn named(name: &str) -> Self {
        let mut all = Self::OTHERS.into_iter().chain([Self::PLAIN]);
        all.find(|protocol| protocol.name == name).expect("no such protocol")
    }
}

/// One figure, over several rounds.
struct Rounds(Vec<f64>);

impl Rounds {
    fn of(figures: impl IntoIterator<Item = f64>) -> Self {
        let mut figures = Vec::from_iter(figures);
        figures.sort_by(f64::total_cmp);
        Self(figures)
    }

    fn median(&self) -> f64 {
        self.0[self.0.len() / 2]
    }

    /// Two cells of a table: the median and the range.
    fn cells(&self, decimals: usize) -> String {
        let (median, least, most) = (self.median(), self.0[0], self.0[self.0.len() - 1]);
        format!("{median:.decimals$} | {least:.decimals$} to {most:.decimals$}")
    }
}

/// Measures each contender in turn, `rounds` times, so that a disturbance falls on all alike.
fn alternate<C, M>(rounds: usize, contenders: &[C], measure: impl Fn(&C) -> M) -> Vec<Vec<M>> {
    let mut results: Vec<_> = contenders.iter().map(|_| Vec::new()).collect();
    for _ in 0..rounds {
        results.iter_mut().zip(contenders).for_each(|(own, one)| own.push(measure(one)));
    }
    results
}
