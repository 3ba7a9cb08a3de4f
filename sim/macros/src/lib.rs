//! The `#[reloop_sim::test]` attribute. Use it through `reloop-sim`.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Attribute, Error, Expr, ItemFn, Meta, Token, parse_quote};

/// Makes a test of a plain `fn`, or of an `async fn` that takes a `Reactor` or nothing.
///
/// Each `name = value` calls the method of that name on `Sim`, as in
/// `#[reloop_sim::test(loops = 2, seeds = 1000, native = false)]`. `snapshot` also compares the
/// summary with an insta snapshot, and `snapshot = "dir"` keeps that in `dir`, relative to the
/// test's file.
///
/// Above `#[tokio::test]` or `#[tokio::main]`, it runs the test on that runtime. With
/// `#[should_panic]`, every run must panic.
#[proc_macro_attribute]
pub fn test(
    options: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    expand(options.into(), item.into()).unwrap_or_else(Error::into_compile_error).into()
}

fn expand(options: TokenStream, item: TokenStream) -> syn::Result<TokenStream> {
    let mut body: ItemFn = syn::parse2(item)?;
    let name = body.sig.ident.clone();
    let (mut attributes, mut settings) = (Vec::new(), Vec::new());
    for attribute in std::mem::take(&mut body.attrs) {
        let path = Vec::from_iter(attribute.path().segments.iter().map(|it| it.ident.to_string()));
        match Vec::from_iter(path.iter().map(String::as_str))[..] {
            // Another macro has added the test runner's, and so will this one.
            ["test"] | ["core" | "std", "prelude", _, "test"] => {}
            // The test runner's would pass on any failure, and on the text of its report.
            ["should_panic"] => {
                let text = expected_text(&attribute)?;
                settings.push(quote!(.should_panic(#text)));
            }
            // These make a plain `fn` of the body.
            ["tokio", "test"] => body.attrs.push(as_tokio_main(attribute)?),
            [.., "main"] => body.attrs.push(attribute),
            _ => attributes.push(attribute),
        }
    }
    let is_async = body.sig.asyncness.is_some() && body.attrs.is_empty();
    let inputs = &body.sig.inputs;
    let run = match (is_async, inputs.len()) {
        (false, 0) => quote!(run_fn(#name)),
        (true, 0) => quote!(run(|_| #name())),
        (true, 1) => quote!(run(#name)),
        (true, _) => return Err(Error::new(inputs.span(), "a scenario takes only a `Reactor`")),
        (false, _) => {
            let text = "a plain `fn` takes nothing; for a `Reactor`, make it an `async fn`";
            return Err(Error::new(inputs.span(), text));
        }
    };

    let compare = quote!(::reloop_sim::assert_summary!(stringify!(#name), report));
    let mut finish = quote!(drop(report));
    for option in Punctuated::<Meta, Token![,]>::parse_terminated.parse2(options)? {
        match option {
            Meta::Path(path) if path.is_ident("snapshot") => finish = compare.clone(),
            Meta::NameValue(pair) if pair.path.is_ident("snapshot") => {
                let directory = pair.value;
                finish = quote! {
                    ::reloop_sim::insta::with_settings!({ snapshot_path => #directory }, { #compare })
                };
            }
            Meta::NameValue(pair) => {
                let (method, value) = (&pair.path, &pair.value);
                settings.push(quote_spanned!(method.span()=> .#method(#value)));
            }
            other => return Err(Error::new(other.span(), "expected `name = value` or `snapshot`")),
        }
    }

    let registration =
        (!is_registered(&body, &attributes)).then(|| quote!(#[::core::prelude::v1::test]));
    Ok(quote! {
        #registration
        #(#attributes)*
        fn #name() {
            #body
            let report = ::reloop_sim::Sim::new()
                .test_path(concat!(module_path!(), "::", stringify!(#name)), option_env!("CARGO_MANIFEST_DIR"))
                #(#settings)*
                .#run;
            #finish;
        }
    })
}

/// `test_case` puts `#[test]` above the other attributes of each plain case. The compiler has then
/// taken that already, and only this lint setting, which it adds too, is left to show it.
fn is_registered(case: &ItemFn, attributes: &[Attribute]) -> bool {
    let marker = quote!(allow(clippy::bool_assert_comparison)).to_string();
    let is_marker = |Attribute { meta, .. }: &Attribute| quote!(#meta).to_string() == marker;
    let calls_its_source = quote!(#case).to_string().contains("let _result = super ::");
    case.sig.asyncness.is_none() && calls_its_source && attributes.iter().any(is_marker)
}

fn expected_text(attribute: &Attribute) -> syn::Result<Expr> {
    match &attribute.meta {
        Meta::Path(_) => Ok(parse_quote!("")),
        Meta::NameValue(pair) => Ok(pair.value.clone()),
        Meta::List(list) => match list.parse_args()? {
            Meta::NameValue(pair) if pair.path.is_ident("expected") => Ok(pair.value),
            other => Err(Error::new(other.span(), "expected `expected = \"text\"`")),
        },
    }
}

/// The two differ only in their default flavour.
fn as_tokio_main(test: Attribute) -> syn::Result<Attribute> {
    let mut arguments = match &test.meta {
        Meta::Path(_) => Punctuated::new(),
        meta => {
            meta.require_list()?.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated)?
        }
    };
    if !arguments.iter().any(|argument| argument.path().is_ident("flavor")) {
        arguments.push(parse_quote!(flavor = "current_thread"));
    }
    let mut path = test.path().clone();
    path.segments.last_mut().into_iter().for_each(|last| last.ident = parse_quote!(main));
    Ok(parse_quote!(#[#path(#arguments)]))
}
