//! One method of a `#[flow]`. What is generated for a name has that name's span, so that a wrong type is
//! reported at the user's own token.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::spanned::Spanned;
use syn::{Error, FnArg, Ident, ImplItemFn, Meta, Result, ReturnType, Token, Type, Visibility, parse_quote};

const ATTRIBUTES: [&str; 4] = ["start", "listen", "router", "step"];
const OPTIONS: [&str; 13] = [
    "any",
    "all",
    "settled",
    "first",
    "state",
    "goto",
    "retry",
    "backoff",
    "timeout",
    "on_error",
    "remind",
    "remind_with_links",
    "stream",
];

pub(crate) struct Step {
    name: Ident,
    visibility: Visibility,
    pub(crate) is_start: bool,
    pub(crate) input: Type,
    takes_input: bool,
    output: Type,
    body: TokenStream,
    /// The kind of join, and its steps.
    listen: Option<(Ident, Vec<Ident>)>,
    /// Methods of `Node`, each with a step or with an expression.
    links: Vec<(Ident, Ident)>,
    settings: Vec<(Ident, TokenStream)>,
}

impl Step {
    /// Takes a method's attributes off it. `None` if it is no step.
    pub(crate) fn take(method: &mut ImplItemFn) -> Result<Option<Self>> {
        let ours: Vec<_> = method
            .attrs
            .extract_if(.., |attribute| ATTRIBUTES.iter().any(|name| attribute.path().is_ident(name)))
            .collect();
        if ours.is_empty() {
            return Ok(None);
        }
        let (signature, inputs) = (&method.sig, method.sig.inputs.iter().collect::<Vec<_>>());
        let (
            Some(_),
            ReturnType::Type(_, output),
            [FnArg::Receiver(syn::Receiver { reference: Some(_), mutability: None, .. }), _, input @ ..],
        ) = (signature.asyncness, &signature.output, &inputs[..])
        else {
            let message = "a step is written `async fn name(&self, cx: Context<State>, input: In) -> Result<Out>`";
            return Err(Error::new_spanned(&signature.ident, message));
        };
        let mut step = Self {
            name: signature.ident.clone(),
            visibility: method.vis.clone(),
            is_start: ours.iter().any(|attribute| attribute.path().is_ident("start")),
            input: match input {
                [] => parse_quote!(()),
                [FnArg::Typed(input)] => (*input.ty).clone(),
                [.., extra] => {
                    return Err(Error::new_spanned(extra, "a step takes one input; after a join, that is a tuple"));
                }
            },
            takes_input: !input.is_empty(),
            output: (**output).clone(),
            body: method.block.to_token_stream(),
            listen: None,
            links: Vec::new(),
            settings: Vec::new(),
        };
        for attribute in &ours {
            if !matches!(attribute.meta, Meta::Path(_)) {
                attribute.parse_nested_meta(|option| step.read_option(&option))?;
            }
            if attribute.path().is_ident("listen")
                && step.listen.is_none()
                && step.settings.iter().all(|(name, _)| name != "when")
            {
                return Err(Error::new_spanned(attribute, "name what it listens for, as in `#[listen(draft)]`"));
            }
        }
        Ok(Some(step))
    }

    fn read_option(&mut self, option: &ParseNestedMeta<'_>) -> Result<()> {
        let name = option.path.require_ident()?.clone();
        let is_bare = option.input.is_empty() || option.input.peek(Token![,]);
        let mut names = Vec::new();
        if ["any", "all", "settled", "first", "goto"].iter().any(|list| name == list) && !is_bare {
            option.parse_nested_meta(|step| step.path.require_ident().map(|step| names.push(step.clone())))?;
        }
        match (name.to_string().as_str(), &mut self.listen) {
            (_, Some((kind, steps))) if is_bare && kind == "any" => steps.push(name),
            (_, listen @ None) if is_bare => *listen = Some((Ident::new("any", name.span()), vec![name])),
            ("any" | "all" | "settled" | "first", listen @ None) => *listen = Some((name, names)),
            (kind, _) if is_bare || ["any", "all", "settled", "first"].contains(&kind) => {
                return Err(option.error("a step listens in one way only"));
            }
            ("goto", _) => self.links.extend(names.into_iter().map(|step| (Ident::new("goes_to", step.span()), step))),
            ("on_error", _) => self.links.push((name, option.value()?.parse()?)),
            ("retry" | "backoff" | "timeout" | "remind" | "remind_with_links" | "stream", _) => {
                self.settings.push((name, crate::arguments(option)?))
            }
            ("state", _) => self.settings.push((Ident::new("when", name.span()), crate::arguments(option)?)),
            _ => return Err(crate::unknown("option", &name, &OPTIONS.map(String::from))),
        }
        Ok(())
    }

    pub(crate) fn constant(&self) -> TokenStream {
        let Self { name, visibility, input, output, .. } = self;
        let (constant, text) = (constant_of(name), name.unraw().to_string());
        let (passed, doc) =
            (quote_spanned!(output.span()=> <#output as ::stepkeep::Returned>::Out), format!("The step `{text}`."));
        quote! {
            #[doc = #doc]
            #visibility const #constant: ::stepkeep::Step<#input, #passed> = ::stepkeep::Step::new(#text);
        }
    }

    /// The statement that adds it to `graph`.
    pub(crate) fn add_to_graph(&self, all: &[Self]) -> Result<TokenStream> {
        let known: Vec<_> = all.iter().map(|step| step.name.to_string()).collect();
        let step = |name: &Ident| match constant_of(name) {
            constant if known.contains(&name.to_string()) => Ok(quote_spanned!(name.span()=> Self::#constant)),
            _ => Err(crate::unknown("step", name, &known)),
        };
        let mut options = Vec::new();
        if let Some((kind, names)) = &self.listen {
            let (steps, input) = (names.iter().map(step).collect::<Result<Vec<_>>>()?, &self.input);
            options.push(quote_spanned!(kind.span()=> .listen(::stepkeep::Listen::<#input>::#kind((#(#steps,)*)))));
        }
        for (method, name) in &self.links {
            let target = step(name)?;
            options.push(quote!(.#method(#target)));
        }
        options.extend(self.settings.iter().map(|(method, value)| quote!(.#method(#value))));
        let named =
            all.iter().map(|other| constant_of(&other.name)).filter(|constant| mentions(self.body.clone(), constant));
        options.extend(named.map(|constant| quote!(.goes_to(Self::#constant))));

        let (name, own) = (&self.name, step(&self.name)?);
        let (bound, passed) = if self.takes_input { (quote!(input), quote!(input)) } else { (quote!(()), quote!()) };
        let code = quote!({
            let this = this.clone();
            move |cx, #bound| {
                let this = this.clone();
                async move { this.#name(cx, #passed).await }
            }
        });
        let (graph, add) = (
            Ident::new("graph", Span::call_site()),
            Ident::new(if self.is_start { "start" } else { "step" }, name.span()),
        );
        Ok(quote_spanned!(name.span()=> let #graph = #graph.#add(#own.runs(#code) #(#options)*);))
    }
}

fn constant_of(step: &Ident) -> Ident {
    Ident::new(&step.unraw().to_string().to_uppercase(), step.span())
}

fn mentions(tokens: TokenStream, name: &Ident) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(word) => word == *name,
        TokenTree::Group(group) => mentions(group.stream(), name),
        _ => false,
    })
}
