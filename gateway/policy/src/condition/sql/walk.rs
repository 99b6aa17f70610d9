//! Gathers the kinds, tables and functions of parsed statements, at any depth.
//!
//! Where a name could be one thing or another, it is listed as the one that a rule would object to.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::ops::ControlFlow;
use std::ptr;

use sqlparser::ast::{
    AccessExpr, CopySource, Expr, Ident, ObjectName, ObjectNamePart, Query, Select, SetExpr,
    Statement, TableAlias, TableFactor, Visit, Visitor,
};

use super::Summary;

const SELECT: &str = "select";
/// No database has names of more parts than this.
const MAX_QUALIFIERS: usize = 4;

/// PostgreSQL calls these without brackets, and lets them stand in `FROM` as a table can.
const BARE_FUNCTIONS: [&str; 12] = [
    "current_catalog",
    "current_date",
    "current_role",
    "current_schema",
    "current_time",
    "current_timestamp",
    "current_user",
    "localtime",
    "localtimestamp",
    "session_user",
    "system_user",
    "user",
];

type Step = ControlFlow<Infallible>;

pub fn summary_of(statements: &[Statement], dialect: &str) -> Summary {
    let mut walker = Walker::default();
    for statement in statements {
        let ControlFlow::Continue(()) = statement.visit(&mut walker);
    }
    let Walker { mut summary, subquery_names, scalar_aliases, attributes, .. } = walker;
    summary.statements = statements.len();
    // The target of a change is a table even where `WITH` has given its name to a subquery.
    if summary.kinds.iter().any(|kind| kind != SELECT) {
        summary.tables.extend(subquery_names);
    }
    // PostgreSQL reads `(x).f` as `f(x)`, and `x.f` too where `x` stands for a function's result.
    if dialect == "postgres" {
        for Attribute { owner, name } in attributes {
            if owner.is_none_or(|owner| scalar_aliases.contains(&owner)) {
                summary.functions.insert(name);
            }
        }
    }
    summary
}

#[derive(Default)]
struct Walker {
    summary: Summary,
    /// One for each query that the walk is in.
    scopes: Vec<Scope>,
    /// The names in `FROM` that were taken for those of a `WITH`.
    subquery_names: BTreeSet<String>,
    /// The names under which functions stand in `FROM`.
    scalar_aliases: BTreeSet<String>,
    attributes: Vec<Attribute>,
    /// The name that comes next as a relation is a function's.
    is_at_function: bool,
}

/// The names that one query's `WITH` defines.
#[derive(Default)]
struct Scope {
    visible: Vec<Ident>,
    /// Each becomes visible after its own subquery, which is known by its address.
    pending: Vec<(*const Query, Ident)>,
}

/// `owner.name`. The owner is `None` if it is an expression.
struct Attribute {
    owner: Option<String>,
    name: String,
}

impl Visitor for Walker {
    type Break = Infallible;

    fn pre_visit_statement(&mut self, statement: &Statement) -> Step {
        match statement {
            // Its kinds are those of its parts.
            Statement::Query(_) => return Step::Continue(()),
            Statement::Drop { names, .. } => names.iter().for_each(|name| self.add_table(name)),
            Statement::Copy { source: CopySource::Table { table_name, .. }, .. } => {
                self.add_table(table_name);
            }
            Statement::Call(function) => self.add_function(&function.name),
            _ => {}
        }
        let written = statement.to_string();
        let keyword = written.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
        self.add_kind(&keyword.to_lowercase());
        Step::Continue(())
    }

    fn pre_visit_query(&mut self, query: &Query) -> Step {
        let mut scope = Scope::default();
        if let Some(with) = &query.with {
            for table in &with.cte_tables {
                let name = table.alias.name.clone();
                if with.recursive {
                    scope.visible.push(name);
                } else {
                    scope.pending.push((ptr::from_ref(&*table.query), name));
                }
            }
        }
        self.scopes.push(scope);
        if !query.locks.is_empty() {
            self.add_kind("lock");
        }
        self.add_bodies_without_select(&query.body);
        Step::Continue(())
    }

    fn post_visit_query(&mut self, query: &Query) -> Step {
        self.scopes.pop();
        if let Some(outer) = self.scopes.last_mut() {
            let defined = outer.pending.iter().filter(|(subquery, _)| ptr::eq(*subquery, query));
            outer.visible.extend(defined.map(|(_, name)| name.clone()));
        }
        Step::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> Step {
        self.add_kind(SELECT);
        if select.into.is_some() {
            self.add_kind("into");
        }
        Step::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> Step {
        match factor {
            TableFactor::Table { name, alias, args: Some(_), .. } => {
                self.is_at_function = true;
                self.add_table_function(name, alias.as_ref());
            }
            TableFactor::Table { name, alias, .. } if is_bare_function(name) => {
                self.add_scalar_alias(name, alias.as_ref());
            }
            TableFactor::Function { name, alias, .. } => {
                self.add_table_function(name, alias.as_ref());
            }
            TableFactor::UNNEST { alias, .. } => {
                self.add_table_function(&Ident::new("unnest").into(), alias.as_ref());
            }
            _ => {}
        }
        Step::Continue(())
    }

    fn pre_visit_relation(&mut self, relation: &ObjectName) -> Step {
        if std::mem::take(&mut self.is_at_function) {
            return Step::Continue(());
        }
        if self.is_subquery(relation) {
            self.subquery_names.extend(spellings(relation));
        } else {
            self.add_table(relation);
        }
        Step::Continue(())
    }

    fn pre_visit_expr(&mut self, expression: &Expr) -> Step {
        match expression {
            Expr::Function(function) => self.add_function(&function.name),
            Expr::CompoundIdentifier(parts) => {
                if let [.., owner, name] = parts.as_slice() {
                    let owner = Some(lower_case(owner));
                    self.attributes.push(Attribute { owner, name: lower_case(name) });
                }
            }
            Expr::CompoundFieldAccess { root, access_chain } => {
                let mut owner = None;
                if let Expr::Identifier(name) = &**root {
                    owner = Some(lower_case(name));
                }
                for access in access_chain {
                    let owner = owner.take();
                    if let AccessExpr::Dot(Expr::Identifier(name)) = access {
                        self.attributes.push(Attribute { owner, name: lower_case(name) });
                    }
                }
            }
            _ => {}
        }
        Step::Continue(())
    }
}

impl Walker {
    fn add_kind(&mut self, kind: &str) {
        self.summary.kinds.insert(kind.to_owned());
    }

    fn add_table(&mut self, name: &ObjectName) {
        self.summary.tables.extend(spellings(name));
    }

    fn add_function(&mut self, name: &ObjectName) {
        self.summary.functions.extend(spellings(name));
    }

    fn add_table_function(&mut self, name: &ObjectName, alias: Option<&TableAlias>) {
        self.add_function(name);
        self.add_scalar_alias(name, alias);
    }

    fn add_scalar_alias(&mut self, name: &ObjectName, alias: Option<&TableAlias>) {
        match alias {
            Some(alias) => _ = self.scalar_aliases.insert(lower_case(&alias.name)),
            None => self.scalar_aliases.extend(spellings(name)),
        }
    }

    /// `VALUES` and `TABLE name` read as a `SELECT` does, and the visitor has no hook for them.
    fn add_bodies_without_select(&mut self, body: &SetExpr) {
        let mut bodies = vec![body];
        while let Some(body) = bodies.pop() {
            match body {
                SetExpr::SetOperation { left, right, .. } => bodies.extend([&**left, &**right]),
                SetExpr::Values(_) if self.summary.kinds.is_empty() => self.add_kind(SELECT),
                SetExpr::Table(table) => {
                    self.add_kind(SELECT);
                    let parts = table.schema_name.iter().chain(&table.table_name).cloned();
                    self.add_table(&Vec::from_iter(parts).into());
                }
                _ => {}
            }
        }
    }

    /// Only the same spelling counts, as `"Users"` and `users` can be two things.
    fn is_subquery(&self, relation: &ObjectName) -> bool {
        let [ObjectNamePart::Identifier(name)] = relation.0.as_slice() else { return false };
        self.scopes.iter().any(|scope| scope.visible.contains(name))
    }
}

fn is_bare_function(relation: &ObjectName) -> bool {
    let [ObjectNamePart::Identifier(name)] = relation.0.as_slice() else { return false };
    name.quote_style.is_none() && BARE_FUNCTIONS.contains(&lower_case(name).as_str())
}

/// `a.b.c`, `b.c` and `c`, in lower case. So a qualifier gets a name past no list of forbidden
/// names, and `elsewhere.c` does not pass for an allowed `c`.
fn spellings(name: &ObjectName) -> Vec<String> {
    let part_text = |part: &ObjectNamePart| match part.as_ident() {
        Some(name) => lower_case(name),
        None => part.to_string().to_lowercase(),
    };
    let whole = Vec::from_iter(name.0.iter().map(part_text)).join(".");
    let tails = whole.rmatch_indices('.').filter_map(|(dot, _)| whole.get(dot + 1..));
    tails.take(MAX_QUALIFIERS).chain([&*whole]).map(String::from).collect()
}

fn lower_case(name: &Ident) -> String {
    name.value.to_lowercase()
}
